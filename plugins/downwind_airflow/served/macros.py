"""`macros` in templates: the engine's, Airflow's few more, and those of plugins."""

from datetime import datetime
from types import ModuleType, SimpleNamespace
from typing import Any

import pendulum

from downwind.plugin import template_macros

_native = template_macros()

__all__ = [*_native.__all__, "datetime_diff_for_humans"]


def datetime_diff_for_humans(dt: datetime, since: pendulum.DateTime | None = None) -> str:
    return pendulum.instance(dt).diff_for_humans(since)


def __getattr__(name: str) -> Any:
    if name in _native.__all__:
        return getattr(_native, name)
    if name == "yaml":
        import yaml

        return SimpleNamespace(safe_load=yaml.safe_load, dump=yaml.safe_dump)
    from downwind_airflow.served.plugins import additions

    found = None if name.startswith("_") else additions("macros").get(name)
    if found is None:
        raise AttributeError(f"There is no macro {name!r}.")
    # The sandbox keeps templates out of modules that it does not know.
    return SimpleNamespace(**vars(found)) if isinstance(found, ModuleType) else found
