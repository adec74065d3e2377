"""Operators that providers have dropped, as subclasses of those that took their place.

Each is built when it is first imported, because its provider may not be installed.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from downwind import mask_secret
from downwind_airflow.served.helpers import import_string


class _Sql(NamedTuple):
    hook: str
    connection: str
    """The argument that named it."""
    default: str
    hook_arguments: tuple[str, ...] = ()


SQL_OPERATORS = {
    "PostgresOperator": _Sql("postgres.hooks.postgres.PostgresHook", "postgres_conn_id", "postgres_default"),
    "SqliteOperator": _Sql("sqlite.hooks.sqlite.SqliteHook", "sqlite_conn_id", "sqlite_default"),
    "MySqlOperator": _Sql("mysql.hooks.mysql.MySqlHook", "mysql_conn_id", "mysql_default"),
    "MsSqlOperator": _Sql("microsoft.mssql.hooks.mssql.MsSqlHook", "mssql_conn_id", "mssql_default"),
    "OracleOperator": _Sql("oracle.hooks.oracle.OracleHook", "oracle_conn_id", "oracle_default"),
    "JdbcOperator": _Sql("jdbc.hooks.jdbc.JdbcHook", "jdbc_conn_id", "jdbc_default"),
    "TrinoOperator": _Sql("trino.hooks.trino.TrinoHook", "trino_conn_id", "trino_default"),
    "VerticaOperator": _Sql("vertica.hooks.vertica.VerticaHook", "vertica_conn_id", "vertica_default"),
    "SnowflakeOperator": _Sql(
        "snowflake.hooks.snowflake.SnowflakeHook",
        "snowflake_conn_id",
        "snowflake_default",
        ("warehouse", "database", "role", "schema", "authenticator", "session_parameters"),
    ),
}


def _provided(path: str) -> Any:
    return import_string(f"airflow.providers.{path}")


def _sql_operator(sql: _Sql) -> type:
    _provided(sql.hook)  # so that a missing provider is reported at import

    class Operator(_provided("common.sql.operators.sql.SQLExecuteQueryOperator")):  # type: ignore[misc]
        def __init__(self, *, runtime_parameters: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
            given = self._inherited | kwargs
            conn_id = given.get(sql.connection) or given.get("conn_id") or sql.default
            hook_params = {name: given[name] for name in sql.hook_arguments if given.get(name)}
            if runtime_parameters:
                hook_params["options"] = " ".join(map(_postgres_option, runtime_parameters.items()))
            for name in (sql.connection, *sql.hook_arguments):
                kwargs.pop(name, None)
            hook_params |= given.get("hook_params") or {}
            super().__init__(**kwargs | {"conn_id": conn_id, "hook_params": hook_params})

    setattr(Operator, sql.connection, property(lambda self: self.conn_id))
    return Operator


def _postgres_option(setting: tuple[str, Any]) -> str:
    return "-c " + "{}={}".format(*setting).replace("\\", "\\\\").replace(" ", "\\ ")


def _slack_webhook_operator() -> type:
    class Operator(_provided("slack.operators.slack_webhook.SlackWebhookOperator")):  # type: ignore[misc]
        """As Airflow 1.10 had it: the address is an HTTP connection, a token, or the one and the other."""

        def __init__(
            self, *, http_conn_id: str | None = None, webhook_token: str | None = None, **kwargs: Any
        ) -> None:
            super().__init__(**{"slack_webhook_conn_id": http_conn_id or "", **kwargs})
            self.webhook_token = webhook_token

        @property
        def hook(self) -> Any:
            return _build("SlackWebhookHook")(
                self.slack_webhook_conn_id, self.webhook_token, proxy=self.proxy
            )

    return Operator


def _slack_webhook_hook() -> type:
    class Hook(_provided("slack.hooks.slack_webhook.SlackWebhookHook")):  # type: ignore[misc]
        def __init__(
            self,
            http_conn_id: str | None = None,
            webhook_token: str | None = None,
            message: str = "",
            *,
            proxy: str | None = None,
            **content: Any,
        ) -> None:
            super().__init__(slack_webhook_conn_id=http_conn_id or "", proxy=proxy)
            self.webhook_token, self.content = webhook_token, {"text": message, **content}

        def _get_conn_params(self) -> dict[str, Any]:
            base, token = "", self.webhook_token
            if self.slack_webhook_conn_id:
                connection = self.get_connection(self.slack_webhook_conn_id)
                token = token or connection.extra_dejson.get("webhook_token") or connection.password
                base = connection.host or ""
                if base and "://" not in base:
                    base = f"{connection.schema or 'https'}://{base}"
                base += f":{connection.port}" if connection.port else ""
            mask_secret(token or base)
            url = token if token and "://" in token else f"{base.rstrip('/')}/{(token or '').lstrip('/')}"
            return {"url": url.rstrip("/"), "proxy": self.proxy}

        def execute(self) -> None:
            self.send_dict({name: value for name, value in self.content.items() if value})

    return Hook


_OTHERS = {"SlackWebhookOperator": _slack_webhook_operator, "SlackWebhookHook": _slack_webhook_hook}


@cache
def _build(name: str) -> Any:
    kind = _OTHERS[name]() if name in _OTHERS else _sql_operator(SQL_OPERATORS[name])
    kind.__name__ = kind.__qualname__ = name
    return kind


def __getattr__(name: str) -> Any:
    if name not in SQL_OPERATORS and name not in _OTHERS:
        raise AttributeError(name)
    return _build(name)
