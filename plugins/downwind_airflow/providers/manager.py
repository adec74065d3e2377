"""What the installed providers announce: hooks, SQL dialects, task decorators, queues and settings."""

import logging
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from downwind import AirflowException
from downwind_airflow.providers.packages import PREFIX, install_command
from downwind_airflow.served.helpers import import_string

_ENTRY_POINTS = "apache_airflow_provider"
_PROVIDER_OF_TYPE = {
    "aws": "amazon",
    "gcpbigquery": "google",
    "google_cloud_platform": "google",
    "hive_cli": "apache-hive",
    "hiveserver2": "apache-hive",
    "kafka": "apache-kafka",
    "kubernetes": "cncf-kubernetes",
    "mssql": "microsoft-mssql",
    "redshift": "amazon",
    "slackwebhook": "slack",
    "spark": "apache-spark",
    "wasb": "microsoft-azure",
} | {
    name: name
    for name in (
        *("databricks", "docker", "ftp", "http", "jdbc", "mongo", "mysql", "odbc", "oracle", "postgres"),
        *("presto", "redis", "sftp", "slack", "smtp", "snowflake", "sqlite", "ssh", "trino"),
    )
}
"""For the commonest types of connection, so that an error can name what to install."""


class ProviderInfo(NamedTuple):
    version: str
    data: dict[str, Any]


class HookInfo(NamedTuple):
    hook_class_name: str
    package_name: str
    connection_type: str


class DialectInfo(NamedTuple):
    name: str
    dialect_class_name: str
    provider_name: str


@cache
def installed() -> dict[str, ProviderInfo]:
    """By the names of their packages."""
    from importlib.metadata import entry_points

    found = {}
    for point in entry_points(group=_ENTRY_POINTS):
        if point.dist is None or point.dist.name == f"{PREFIX}standard":  # the stand-in takes its place
            continue
        try:
            data = point.load()()
        except Exception as error:  # it must not take the others with it
            logging.getLogger("downwind.task").warning("%s cannot be loaded: %s", point.dist.name, error)
        else:
            found[data.get("package-name", point.dist.name)] = ProviderInfo(point.dist.version, data)
    return found


def _announced(kind: str) -> Iterator[tuple[str, Any]]:
    return ((name, entry) for name, info in installed().items() for entry in info.data.get(kind) or ())


class ProvidersManager:
    @property
    def providers(self) -> dict[str, ProviderInfo]:
        return installed()

    @property
    def hooks(self) -> dict[str, HookInfo]:
        return {
            entry["connection-type"]: HookInfo(entry["hook-class-name"], package, entry["connection-type"])
            for package, entry in _announced("connection-types")
        }

    @property
    def dialects(self) -> dict[str, DialectInfo]:
        return {
            entry["dialect-type"]: DialectInfo(entry["dialect-type"], entry["dialect-class-name"], package)
            for package, entry in _announced("dialects")
        }

    @property
    def taskflow_decorators(self) -> dict[str, str]:
        return {entry["name"]: entry["class-name"] for _, entry in _announced("task-decorators")}

    @property
    def queue_class_names(self) -> list[str]:
        return sorted(name for _, name in _announced("queues"))

    def initialize_providers_queues(self) -> None:
        """They are read when they are asked for."""


def hook_for(conn_id: str, conn_type: str | None, hook_params: dict[str, Any] | None) -> Any:
    info = ProvidersManager().hooks.get(conn_type or "")
    if info is None:
        provider = _PROVIDER_OF_TYPE.get(conn_type or "")
        fix = f"Run: {install_command(provider)}" if provider else "Correct it, or install its provider."
        raise AirflowException(
            f"The connection {conn_id!r} has the type {conn_type!r}, for which no provider has a hook. {fix}"
        )
    kind = import_string(info.hook_class_name)
    return kind(**{kind.conn_name_attr: conn_id}, **(hook_params or {}))


def default_setting(section: str, key: str) -> Any:
    for info in installed().values():
        if option := (info.data.get("config") or {}).get(section, {}).get("options", {}).get(key):
            return option.get("default")
    return None
