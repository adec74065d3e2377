"""What a timetable is asked, and what it answers."""

from datetime import UTC, datetime
from typing import NamedTuple, Self


class DataInterval(NamedTuple):
    """The span of time that a run stands for."""

    start: datetime
    end: datetime

    @classmethod
    def exact(cls, at: datetime) -> Self:
        return cls(at, at)


class TimeRestriction(NamedTuple):
    """The first and last logical dates allowed, and whether missed runs are wanted."""

    earliest: datetime | None
    latest: datetime | None
    catchup: bool
    now: datetime | None = None
    """The engine's time. Use it rather than the system's, so that tests and `next-runs --now` can set it."""

    @property
    def present(self) -> datetime:
        """`now`, even in a restriction that other code has made without one."""
        return self.now or datetime.now(UTC)


class DagRunInfo(NamedTuple):
    """What a timetable says of one run: when it starts, and its interval."""

    run_after: datetime
    data_interval: DataInterval

    @classmethod
    def exact(cls, at: datetime) -> Self:
        return cls(at, DataInterval.exact(at))

    @classmethod
    def interval(cls, start: datetime, end: datetime) -> Self:
        """A run that starts when its interval ends."""
        return cls(end, DataInterval(start, end))

    @property
    def logical_date(self) -> datetime:
        return self.data_interval.start


class Timetable:
    """Says when a DAG runs. Subclass it and write `next_dagrun_info`. Times are in UTC."""

    description = ""
    active_runs_limit: int | None = None

    @property
    def summary(self) -> str:
        """A few words for listings."""
        return self.description or type(self).__name__

    def validate(self) -> None:
        """Raise if it was set up wrongly. Called when a DAG is declared with it."""

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        """The run after the last scheduled one, with a later logical date. None if there are no more."""
        raise NotImplementedError(f"{type(self).__name__} needs a next_dagrun_info method.")

    def infer_manual_data_interval(self, *, run_after: datetime) -> DataInterval:
        """The interval of a run that is triggered by hand."""
        return DataInterval.exact(run_after)
