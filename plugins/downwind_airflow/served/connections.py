"""Connections and hooks, with Airflow's signatures and errors."""

import asyncio
import json
from contextlib import suppress
from dataclasses import asdict
from typing import Any, Self

import downwind
from downwind_airflow.providers.manager import hook_for
from downwind_airflow.served.exceptions import AirflowNotFoundException
from downwind_airflow.served.helpers import LoggingMixin


class Connection(downwind.Connection):
    def __init__(
        self,
        conn_id: str = "",
        conn_type: str | None = None,
        description: str | None = None,
        host: str | None = None,
        login: str | None = None,
        password: str | None = None,
        schema: str | None = None,
        port: int | None = None,
        extra: str | dict[str, Any] | None = None,
        uri: str | None = None,
    ) -> None:
        super().__init__(conn_id, conn_type, host, port, schema, login, password, extra, description)
        if uri:
            vars(self).update(vars(self.parse(conn_id, uri)), description=description)

    @classmethod
    def get(cls, conn_id: str) -> Any:
        try:
            return super().get(conn_id)
        except downwind.NotFound:
            raise AirflowNotFoundException(
                f"The connection {conn_id!r} is not defined. Set AIRFLOW_CONN_{conn_id.upper()} in the "
                "environment, or store Airflow's connections with `downwind connections import`."
            ) from None

    get_connection_from_secrets = get

    @classmethod
    def from_json(cls, value: str, conn_id: str = "") -> Self:
        return cls(**{**json.loads(value), "conn_id": conn_id})

    @classmethod
    def from_uri(cls, uri: str, conn_id: str = "") -> Self:
        return cls(conn_id, uri=uri)

    def to_dict(self, **_: Any) -> dict[str, Any]:
        return asdict(self) | {"extra": self.extra_dejson}

    def as_json(self) -> str:
        return json.dumps(
            {name: value for name, value in self.to_dict().items() if value and name != "conn_id"}
        )

    def get_hook(self, *, hook_params: dict[str, Any] | None = None) -> Any:
        return hook_for(self.conn_id, self.conn_type, hook_params)

    def get_extra_dejson(self, nested: bool = False) -> dict[str, Any]:
        """With `nested`, values that are JSON in a string are read too."""
        extra = self.extra_dejson
        for name, value in extra.items() if nested else ():
            with suppress(TypeError, ValueError):
                extra[name] = json.loads(value)
        return extra

    def get_password(self) -> str | None:
        return self.password

    def get_extra(self) -> Any:
        return self.extra

    def set_password(self, value: str | None) -> None:
        self.password = value

    def set_extra(self, value: str | None) -> None:
        self.extra = value


class BaseHook(LoggingMixin):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Airflow 1.10 took a `source`, and later versions a `logger_name`. Neither changes anything."""
        super().__init__()

    @classmethod
    def get_connection(cls, conn_id: str) -> Any:
        return Connection.get(conn_id)

    @classmethod
    def get_connections(cls, conn_id: str) -> list[Any]:
        return [cls.get_connection(conn_id)]

    @classmethod
    async def aget_connection(cls, conn_id: str) -> Any:
        return await asyncio.to_thread(cls.get_connection, conn_id)

    @classmethod
    def get_hook(cls, conn_id: str, hook_params: dict[str, Any] | None = None) -> Any:
        return cls.get_connection(conn_id).get_hook(hook_params=hook_params)

    def get_conn(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a get_conn method.")


class FSHook(BaseHook):
    def __init__(self, fs_conn_id: str = "fs_default", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.conn = self.get_connection(fs_conn_id)
        self.basepath: str = self.conn.extra_dejson.get("path", "")

    def get_path(self) -> str:
        return self.basepath
