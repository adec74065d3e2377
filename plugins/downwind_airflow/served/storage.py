"""`ObjectStoragePath`: a path on any of fsspec's file systems, with the credentials of a connection."""

from typing import Any, Self
from urllib.parse import urlsplit

from upath import UPath
from upath.extensions import ProxyUPath

from downwind_airflow.served.connections import Connection
from downwind_airflow.served.exceptions import AirflowNotFoundException


class ObjectStoragePath(ProxyUPath):
    """The connection is `conn_id`, or the user in the URL, as in `s3://aws_default@bucket/key`."""

    conn_id: str | None = None

    def __init__(self, path: Any, *parts: Any, conn_id: str | None = None, **options: Any) -> None:
        if isinstance(path, str) and (url := urlsplit(path)).username:
            conn_id, path = conn_id or url.username, path.replace(f"{url.username}@", "", 1)
        self.conn_id = conn_id or getattr(path, "conn_id", None)
        if conn_id:
            options = _credentials(conn_id, options.get("protocol") or urlsplit(str(path)).scheme) | options
        super().__init__(path, *parts, **options)

    def _from_upath(self, upath: UPath, /) -> Self:  # type: ignore[override]
        derived = type(self)(upath)
        derived.conn_id = self.conn_id
        return derived

    def __reduce__(self) -> Any:
        return self.deserialize, (self.serialize(), 0)

    @property
    def bucket(self) -> str:
        return urlsplit(str(self)).netloc

    container = bucket

    @property
    def key(self) -> str:
        return str(self).partition(f"://{self.bucket}")[2].lstrip("/")

    def size(self) -> int:
        return self.stat().st_size

    def serialize(self) -> dict[str, Any]:
        """Without the credentials, which an XCom would show."""
        return {"path": str(self), "conn_id": self.conn_id}

    @classmethod
    def deserialize(cls, data: dict[str, Any], version: int) -> Self:
        return cls(data["path"], conn_id=data["conn_id"])


def _credentials(conn_id: str, protocol: str) -> dict[str, Any]:
    if protocol in ("", "file"):
        return {}
    try:
        connection = Connection.get(conn_id)
    except AirflowNotFoundException:
        if conn_id.endswith("_default"):  # the cloud's own library then finds the machine's
            return {}
        raise
    extra = connection.extra_dejson
    if protocol.startswith("s3"):
        options = {"key": connection.login, "secret": connection.password}
        options |= {"token": extra.get("aws_session_token"), "endpoint_url": extra.get("endpoint_url")}
    elif protocol in ("gs", "gcs"):
        options = {"token": extra.get("key_path"), "project": extra.get("project")}
    else:
        options = extra
    return {name: value for name, value in options.items() if value}
