"""Operators that providers have dropped, as subclasses of those that took their place.

Each is built when it is first imported, because its provider may not be installed.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from downwind import get_current_context, mask_secret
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
            self.webhook_token = webhook_token  # not a template field, since those are shown

        @property
        def hook(self) -> Any:
            token = self.render_template(self.webhook_token, get_current_context())
            return _build("SlackWebhookHook")(self.slack_webhook_conn_id, token, proxy=self.proxy)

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


def _docker_operator() -> type:
    class Operator(_provided("docker.operators.docker.DockerOperator")):  # type: ignore[misc]
        def __init__(self, *, auto_remove: Any = False, volumes: Sequence[str] = (), **kwargs: Any) -> None:
            if isinstance(auto_remove, bool):
                auto_remove = "success" if auto_remove else "never"
            if volumes:
                mount = import_string("docker.types.Mount").parse_mount_string
                kwargs["mounts"] = [*(kwargs.get("mounts") or ()), *map(mount, volumes)]
            super().__init__(auto_remove=auto_remove, **kwargs)

    return Operator


_QUERY_OPTIONS = {
    "use_legacy_sql": "useLegacySql",
    "write_disposition": "writeDisposition",
    "create_disposition": "createDisposition",
    "allow_large_results": "allowLargeResults",
    "flatten_results": "flattenResults",
    "maximum_bytes_billed": "maximumBytesBilled",
    "schema_update_options": "schemaUpdateOptions",
    "query_params": "queryParameters",
    "priority": "priority",
    "time_partitioning": "timePartitioning",
    "encryption_configuration": "destinationEncryptionConfiguration",
}


def _bigquery_operator() -> type:
    base = _provided("google.cloud.operators.bigquery.BigQueryInsertJobOperator")

    class Operator(base):  # type: ignore[misc,valid-type]
        template_fields = (*base.template_fields, "destination_dataset_table")

        def __init__(
            self,
            *,
            sql: str,
            destination_dataset_table: str | None = None,
            bigquery_conn_id: str | None = None,
            cluster_fields: Sequence[str] | None = None,
            labels: Mapping[str, str] | None = None,
            **kwargs: Any,
        ) -> None:
            given = self._inherited | kwargs
            query = {"query": sql, "useLegacySql": True}
            query |= {key: given[name] for name, key in _QUERY_OPTIONS.items() if given.get(name) is not None}
            if cluster_fields:
                query["clustering"] = {"fields": cluster_fields}
            if bigquery_conn_id:
                kwargs["gcp_conn_id"] = bigquery_conn_id
            others = {name: value for name, value in kwargs.items() if name not in _QUERY_OPTIONS}
            super().__init__(configuration={"query": query, "labels": dict(labels or {})}, **others)
            self.destination_dataset_table = destination_dataset_table

        def execute(self, context: Any) -> Any:
            if self.destination_dataset_table:
                *project, dataset, table = self.destination_dataset_table.replace(":", ".").split(".")
                hook = _provided("google.cloud.hooks.bigquery.BigQueryHook")
                owner = project[-1] if project else self.project_id or hook(self.gcp_conn_id).project_id
                destination = {"projectId": owner, "datasetId": dataset, "tableId": table}
                self.configuration["query"]["destinationTable"] = destination
            return super().execute(context)

    return Operator


_OTHERS = {
    "SlackWebhookOperator": _slack_webhook_operator,
    "SlackWebhookHook": _slack_webhook_hook,
    "DockerOperator": _docker_operator,
    "BigQueryOperator": _bigquery_operator,
}


@cache
def _build(name: str) -> Any:
    kind = _OTHERS[name]() if name in _OTHERS else _sql_operator(SQL_OPERATORS[name])
    kind.__name__ = kind.__qualname__ = name
    return kind


def __getattr__(name: str) -> Any:
    if name not in SQL_OPERATORS and name not in _OTHERS:
        raise AttributeError(name)
    return _build(name)
