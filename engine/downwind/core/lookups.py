"""Read-only questions that a task may ask about any run, finished or not. Values are encoded."""

from typing import Literal, NamedTuple

from msgspec import Struct


class Runs(Struct, frozen=True, kw_only=True):
    """Which runs. They come newest first, by logical date or, where there is none, by when they were due."""

    dag_ids: tuple[str, ...] = ()
    run_ids: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    run_types: tuple[str, ...] = ()
    logical_dates: tuple[float, ...] = ()
    since: float | None = None
    until: float | None = None
    """With `since`, the range of logical dates, ends included."""


class Lookup(Struct, frozen=True):
    """Its answer is a list of plain tuples.

    - runs: the fields of a `RunRow`.
    - instances: DAG id, run id, task id, map index, state, try number, started and ended.
    - xcoms: the fields of an `XComRow`; within one run, the task that ended last comes first.
    """

    kind: Literal["runs", "instances", "xcoms"]
    runs: Runs
    task_ids: tuple[str, ...] = ()
    key: str = ""
    """Without one, every XCom that was pushed."""
    limit: int | None = None


class RunRow(NamedTuple):
    key: int
    dag_id: str
    run_id: str
    created: float
    run_after: float
    run_type: str
    conf: str
    logical_date: float | None
    interval_start: float | None
    interval_end: float | None
    state: str
    started: float
    ended: float


class XComRow(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    key: str
    value: str
