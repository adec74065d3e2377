"""Branches that choose by the date or the time."""

from collections.abc import Iterable
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Any

from downwind import BaseBranchOperator, Context, DagError
from downwind.plugin import TimetableQuestion, answer_timetable
from downwind_sensors.temporal import weekday_numbers

TaskIds = str | Iterable[str] | None


class LatestOnlyOperator(BaseBranchOperator):
    """Skips the tasks directly downstream once a later scheduled run is due. Manual runs go through."""

    def choose_branch(self, context: Context) -> list[str]:
        run, now = context.job.run, context.channel.now()
        if run.run_type in ("scheduled", "backfill") and run.interval:
            question = TimetableQuestion(now, run.interval, earliest=run.interval[1], catchup=True)
            following = answer_timetable(self.dag.timetable, question, context.moment)  # type: ignore[arg-type]
            if following and following.end < now:
                return []
        return sorted(self.downstream_task_ids)


class _CalendarBranch(BaseBranchOperator):
    def __init__(
        self,
        *,
        follow_task_ids_if_true: TaskIds,
        follow_task_ids_if_false: TaskIds,
        use_task_logical_date: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.follow_task_ids_if_true = follow_task_ids_if_true
        self.follow_task_ids_if_false = follow_task_ids_if_false
        self.use_task_logical_date = use_task_logical_date

    def choose_branch(self, context: Context) -> TaskIds:
        run = context.job.run
        date = run.run_after if run.logical_date is None else run.logical_date
        moment = datetime.fromtimestamp(date if self.use_task_logical_date else context.channel.now(), UTC)
        matches = self.matches_moment(moment, self.dag.timezone)
        return self.follow_task_ids_if_true if matches else self.follow_task_ids_if_false

    def matches_moment(self, moment: datetime, zone: tzinfo) -> bool:
        raise NotImplementedError


class BranchDateTimeOperator(_CalendarBranch):
    """Chooses by whether the present, or the logical date, is between two datetimes or times of day.

    Both bounds are included, either may be None, and those without a zone are in the DAG's.
    """

    def __init__(
        self, *, target_lower: datetime | time | None, target_upper: datetime | time | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        bounds = [bound for bound in (target_lower, target_upper) if bound is not None]
        if not bounds or not all(isinstance(bound, datetime | time) for bound in bounds):
            raise DagError(
                f"Task {self.task_id!r} needs a datetime or a time as target_lower or target_upper."
            )
        self.target_lower, self.target_upper = target_lower, target_upper

    def matches_moment(self, moment: datetime, zone: tzinfo) -> bool:
        lower, upper = (_on_day_of(moment, bound, zone) for bound in (self.target_lower, self.target_upper))
        if lower and upper and upper < lower and isinstance(self.target_upper, time):  # across midnight
            return (
                lower <= moment <= upper + timedelta(days=1) or lower - timedelta(days=1) <= moment <= upper
            )
        return (lower or moment) <= moment <= (upper or moment)


class BranchDayOfWeekOperator(_CalendarBranch):
    """Chooses by the weekday: today's in the DAG's zone or, as in Airflow, the logical date's in UTC."""

    def __init__(self, *, week_day: str | int | Iterable[str | int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.week_day = week_day
        self._days = weekday_numbers(week_day, self.task_id)

    def matches_moment(self, moment: datetime, zone: tzinfo) -> bool:
        return (moment if self.use_task_logical_date else moment.astimezone(zone)).isoweekday() in self._days


def _on_day_of(moment: datetime, bound: datetime | time | None, zone: tzinfo) -> datetime | None:
    if isinstance(bound, time):
        bound = datetime.combine(moment.astimezone(bound.tzinfo or zone), bound)
    return bound and (bound if bound.tzinfo else bound.replace(tzinfo=zone))
