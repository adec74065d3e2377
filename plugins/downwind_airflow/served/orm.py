"""Airflow's database. Its names can be imported, so that a file's other tasks run, but not used."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from inspect import signature
from typing import Any, NoReturn

from downwind import AirflowFailException
from downwind_airflow import active

_INSTEAD = (
    "Read runs and tasks with DagRun.find, dag.get_last_dagrun, dag_run.get_task_instances or ti.xcom_pull. "
    "Set variables and connections with Variable.set or the `downwind` command, which also deletes history."
)

NEW_SESSION = None


class NoAirflowDatabase(AirflowFailException):
    """A retry would fare no better."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} needs Airflow's database, which downwind does not have. {_INSTEAD}")


class _Unusable(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NoAirflowDatabase(f"{cls.__name__}()")

    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise NoAirflowDatabase(f"{cls.__name__}.{name}")


session = _Unusable("session", (), {})
"""It may be passed to a look-up such as `DagRun.find`, which has no need of it."""


def __getattr__(name: str) -> Any:
    """The aliases say which tables there are."""
    if name.startswith("_"):
        raise AttributeError(name)
    active.note(f"{name} is part of Airflow's database, so using it fails. {_INSTEAD}")
    return {"create_session": _create_session, "provide_session": _provide_session}.get(
        name, _Unusable(name, (), {})
    )


def _create_session(**_: Any) -> nullcontext[Any]:
    return nullcontext(session)


def _provide_session(function: Callable[..., Any]) -> Callable[..., Any]:
    position = list(signature(function).parameters).index("session")

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **(kwargs if len(args) > position else {"session": session} | kwargs))

    return call
