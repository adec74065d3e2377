"""Runs task bodies on a Dask cluster: `executor="dask"`."""

from downwind import DagError


class MissingExtra(DagError, ImportError):
    pass


try:
    from downwind_dask.executor import DaskExecutor
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] not in ("dask", "distributed"):
        raise
    raise MissingExtra(
        'The executor "dask" needs an extra. From a checkout of downwind, run: pip install ".[dask]"'
    ) from None

__all__ = ["DaskExecutor"]
