"""The built-in timetables, with Airflow's names and meanings."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Self

from downwind.core.errors import DagError
from downwind.schedules.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from downwind.schedules.cron import Cron
from downwind.schedules.deltas import (
    Delta,
    Steps,
    check_delta,
    delta_from_plain,
    delta_to_plain,
    describe_delta,
)
from downwind.schedules.zones import in_utc, zone_name

_INSTANT = timedelta(microseconds=1)
_NO_INTERVAL = timedelta(0)


class BuiltIn(Timetable):
    """It can be rebuilt from plain data, so the engine needs none of the DAG's code to follow it."""

    def to_plain(self) -> dict[str, Any]:
        return {}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return cls(**plain)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        earliest = restriction.earliest and in_utc(restriction.earliest)
        last = last_automated_data_interval and DataInterval(*map(in_utc, last_automated_data_interval))
        info = self._next(last, earliest, restriction.catchup, in_utc(restriction.present))
        if info and restriction.latest and self._bounded_time(info) > restriction.latest:
            return None
        return info

    def _next(
        self, last: DataInterval | None, earliest: datetime | None, catchup: bool, now: datetime
    ) -> DagRunInfo | None:
        return None

    def _bounded_time(self, info: DagRunInfo) -> datetime:
        """The time that must not be after the end date."""
        return info.run_after


class NullTimetable(BuiltIn):
    """No scheduled runs."""

    description = "only when triggered"


class OnceTimetable(BuiltIn):
    """One run, at the start date."""

    description = "@once"

    def _next(
        self, last: DataInterval | None, earliest: datetime | None, catchup: bool, now: datetime
    ) -> DagRunInfo | None:
        return None if last else DagRunInfo.exact(earliest or now)


class ContinuousTimetable(BuiltIn):
    """Each run starts when the one before it ends."""

    description = "@continuous"
    active_runs_limit = 1

    def _next(
        self, last: DataInterval | None, earliest: datetime | None, catchup: bool, now: datetime
    ) -> DagRunInfo | None:
        start = max(last.end, last.start + _INSTANT) if last else earliest or now
        return DagRunInfo.interval(start, max(start, now))


class EventsTimetable(BuiltIn):
    """Runs at each of the given times. With `restrict_to_events`, a manual run stands for the latest one."""

    def __init__(
        self,
        event_dates: Iterable[datetime],
        restrict_to_events: bool = False,
        presorted: bool = False,
        description: str | None = None,
    ) -> None:
        dates = list(event_dates)
        if not all(isinstance(date, datetime) for date in dates):
            raise DagError(f"EventsTimetable takes datetimes, not {dates!r:.80}.")
        self.event_dates = sorted(map(in_utc, dates))  # cheap if they are `presorted`
        self.restrict_to_events = restrict_to_events
        self.description = description or f"at {len(dates)} given times"

    def to_plain(self) -> dict[str, Any]:
        return {"dates": [date.timestamp() for date in self.event_dates], "only": self.restrict_to_events}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return cls([datetime.fromtimestamp(date, UTC) for date in plain["dates"]], plain["only"])

    def infer_manual_data_interval(self, *, run_after: datetime) -> DataInterval:
        if not self.restrict_to_events or not self.event_dates:
            return DataInterval.exact(run_after)
        return DataInterval.exact(self.event_dates[max(bisect_right(self.event_dates, run_after) - 1, 0)])

    def _next(
        self, last: DataInterval | None, earliest: datetime | None, catchup: bool, now: datetime
    ) -> DagRunInfo | None:
        bounds = [bound for bound in (earliest, last and last.end + _INSTANT, not catchup and now) if bound]
        index = bisect_left(self.event_dates, max(bounds)) if bounds else 0
        return DagRunInfo.exact(self.event_dates[index]) if index < len(self.event_dates) else None


class _DataIntervalTimetable(BuiltIn):
    """Each run covers the time from one tick to the next, and starts at the second."""

    ticks: Cron | Steps

    def infer_manual_data_interval(self, *, run_after: datetime) -> DataInterval:
        end = self.ticks.at_or_before(in_utc(run_after))
        return DataInterval(self.ticks.before(end), end)

    def _next(
        self, last: DataInterval | None, earliest: datetime | None, catchup: bool, now: datetime
    ) -> DagRunInfo | None:
        ticks = self.ticks
        bounds = [ticks.at_or_after(earliest)] if earliest else []
        if not catchup:
            bounds.append(ticks.before(self._latest_tick(earliest, now)))
        if last:
            # After an edit of the schedule, the last interval may not end on a tick.
            resumed = ticks.at_or_before(last.end)
            bounds.append(resumed if resumed > last.start else ticks.after(last.start))
        return DagRunInfo.interval(max(bounds), ticks.after(max(bounds))) if bounds else None

    def _latest_tick(self, earliest: datetime | None, now: datetime) -> datetime:
        return self.ticks.at_or_before(now)

    def _bounded_time(self, info: DagRunInfo) -> datetime:
        return info.logical_date


class CronDataIntervalTimetable(_DataIntervalTimetable):
    """A run for each interval between two ticks, at its end."""

    ticks: Cron

    def __init__(self, cron: str, timezone: str | tzinfo = "UTC") -> None:
        self.ticks = Cron(cron, zone_name(timezone))
        self.description = cron

    def to_plain(self) -> dict[str, Any]:
        return {"cron": self.ticks.expression, "timezone": self.ticks.zone}


class DeltaDataIntervalTimetable(_DataIntervalTimetable):
    """A run for each interval of a fixed length, at its end."""

    ticks: Steps

    def __init__(self, delta: Delta) -> None:
        self.ticks = Steps(delta)
        self.description = f"every {describe_delta(delta)}"

    def to_plain(self) -> dict[str, Any]:
        return {"delta": delta_to_plain(self.ticks.delta)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return cls(delta_from_plain(plain["delta"]))

    def _latest_tick(self, earliest: datetime | None, now: datetime) -> datetime:
        return self.ticks.round_down(now, earliest or now)


class _TriggerTimetable(BuiltIn):
    """Each run starts at a tick, and covers the `interval` before it: by default, none."""

    def __init__(self, ticks: Iterable[Cron | Steps], interval: Delta) -> None:
        check_delta(interval, "A trigger timetable's interval")
        self._ticks = list(ticks)
        self._interval = interval

    def infer_manual_data_interval(self, *, run_after: datetime) -> DataInterval:
        return DataInterval(in_utc(run_after) - self._interval, run_after)

    def _next(
        self, last: DataInterval | None, earliest: datetime | None, catchup: bool, now: datetime
    ) -> DagRunInfo | None:
        bounds = [] if catchup else [self._latest_tick(now)]
        if earliest:
            bounds.append(min(ticks.at_or_after(earliest) for ticks in self._ticks))
        if last:
            bounds.append(min(ticks.after(last.end) for ticks in self._ticks))
        elif not earliest:
            bounds.append(self._first_tick(now))
        return DagRunInfo.interval(max(bounds) - self._interval, max(bounds))

    def _latest_tick(self, now: datetime) -> datetime:
        return max(ticks.at_or_before(now) for ticks in self._ticks)

    def _first_tick(self, now: datetime) -> datetime:
        """Where a DAG without a start date begins."""
        return now


class DeltaTriggerTimetable(_TriggerTimetable):
    """A run each time a fixed span has passed, dated at that time."""

    def __init__(self, delta: Delta, *, interval: Delta = _NO_INTERVAL) -> None:
        super().__init__([Steps(delta)], interval)
        self._delta = delta
        self.description = f"every {describe_delta(delta)}"

    def to_plain(self) -> dict[str, Any]:
        return {"delta": delta_to_plain(self._delta), "interval": delta_to_plain(self._interval)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return cls(delta_from_plain(plain["delta"]), interval=delta_from_plain(plain["interval"]))


class MultipleCronTriggerTimetable(_TriggerTimetable):
    """Runs at the ticks of any of several crons, once where they coincide.

    A DAG without a start date begins with the tick just past if that was a short while ago: a tenth of
    the period or five minutes, whichever is longer. `run_immediately` sets that while; True makes it endless.
    """

    def __init__(
        self,
        *crons: str,
        timezone: str | tzinfo = "UTC",
        interval: Delta = _NO_INTERVAL,
        run_immediately: bool | timedelta = False,
    ) -> None:
        if not crons:
            raise DagError("MultipleCronTriggerTimetable needs at least one cron expression.")
        if not isinstance(run_immediately, bool | timedelta):
            raise DagError(
                f"run_immediately must be True, False or a timedelta, not {run_immediately!r:.80}."
            )
        self._crons, self._zone, self._run_immediately = crons, zone_name(timezone), run_immediately
        super().__init__([Cron(cron, self._zone) for cron in crons], interval)
        self.description = " or ".join(crons)

    def to_plain(self) -> dict[str, Any]:
        grace = self._run_immediately
        return {
            "crons": list(self._crons),
            "timezone": self._zone,
            "interval": delta_to_plain(self._interval),
            "run_immediately": grace if isinstance(grace, bool) else grace.total_seconds(),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        grace = plain["run_immediately"]
        return cls(
            *plain["crons"],
            timezone=plain["timezone"],
            interval=delta_from_plain(plain["interval"]),
            run_immediately=grace if isinstance(grace, bool) else timedelta(seconds=grace),
        )

    def _first_tick(self, now: datetime) -> datetime:
        past, coming = self._latest_tick(now), min(ticks.at_or_after(now) for ticks in self._ticks)
        grace = self._run_immediately
        if grace is False:
            grace = max((coming - past) / 10, timedelta(minutes=5))
        return past if grace is True or now - past <= grace else coming


class CronTriggerTimetable(MultipleCronTriggerTimetable):
    """A run at each tick, dated at that tick."""

    def __init__(
        self,
        cron: str,
        *,
        timezone: str | tzinfo = "UTC",
        interval: Delta = _NO_INTERVAL,
        run_immediately: bool | timedelta = False,
    ) -> None:
        super().__init__(cron, timezone=timezone, interval=interval, run_immediately=run_immediately)


BUILT_IN: dict[str, type[BuiltIn]] = {
    "once": OnceTimetable,
    "continuous": ContinuousTimetable,
    "events": EventsTimetable,
    "cron_interval": CronDataIntervalTimetable,
    "delta_interval": DeltaDataIntervalTimetable,
    "cron_trigger": CronTriggerTimetable,
    "crons_trigger": MultipleCronTriggerTimetable,
    "delta_trigger": DeltaTriggerTimetable,
}
