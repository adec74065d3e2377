"""The names of provider packages."""

PREFIX = "apache-airflow-providers-"
_FAMILIES = ("apache", "atlassian", "cncf", "common", "dbt", "microsoft")
"""Providers under these have two parts to their names, as `common.sql` has."""


def provider_of(module: str) -> str:
    """`common-sql`, for `airflow.providers.common.sql.hooks`."""
    parts = module.split(".")[2:]
    return "-".join(parts[: 2 if parts[0] in _FAMILIES else 1]).replace("_", "-")


def install_command(provider: str) -> str:
    return f"downwind providers install {provider}"
