"""Read-only questions that a task may ask about any run, finished or not. Values are encoded."""

from typing import Literal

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
    """Its answer is a list of rows. Those of instances and XComs start with the DAG id and the run id.

    - runs: a `RunInfo`'s fields from `key` to `logical_date`, then the interval's start and end, the state,
      and when it started and ended.
    - instances: task id, map index, state, try number, started and ended.
    - xcoms: task id, map index, key and value; within one run, the task that ended last comes first.
    """

    kind: Literal["runs", "instances", "xcoms"]
    runs: Runs
    task_ids: tuple[str, ...] = ()
    key: str = ""
    """Without one, every XCom that was pushed."""
    limit: int | None = None
