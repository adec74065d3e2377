"""Sensors and triggers that wait for a time. Each costs one timer, and fires on time."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from math import inf
from time import time as system_time
from typing import Any

from downwind import (
    BaseSensorOperator,
    BaseTrigger,
    Context,
    DagError,
    InvalidInput,
    PokeReturnValue,
    TriggerEvent,
    get_current_context,
)
from downwind.plugin import Wait, to_timestamp

_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS = {name: number for number, name in enumerate(_DAY_NAMES, 1)}
_NEVER = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def parse_moment(value: object, what: str) -> float:
    """A datetime or its ISO text, as a timestamp. Without a zone it is in UTC."""
    try:
        moment = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError:
        raise InvalidInput(f"{what} must be like 2030-01-31T09:00:00+01:00, not {value!r:.80}.") from None
    return to_timestamp(moment, what)  # type: ignore[arg-type]


class _MomentSensor(BaseSensorOperator):
    timeout = inf
    looks_once_more = False

    def __init__(self, *, start_from_trigger: bool = False, end_from_trigger: bool = False, **kwargs: Any):
        """Airflow's two switches save a visit to a worker, and here no wait makes one."""
        super().__init__(**kwargs)

    def due_at(self, context: Context) -> float:
        raise NotImplementedError

    def poke(self, context: Context) -> bool:
        return context.channel.now() >= self.due_at(context)

    def wait_record(self, context: Context) -> Wait | PokeReturnValue:
        due = self.due_at(context)
        return PokeReturnValue(True) if context.channel.now() >= due else Wait(until=min(due, _NEVER))

    @property
    def pokes_on_loop(self) -> bool:
        return type(self).poke is _MomentSensor.poke or super().pokes_on_loop


class DateTimeSensor(_MomentSensor):
    """Waits until a datetime, or a template that gives one."""

    template_fields: Any = ("target_time",)

    def __init__(self, *, target_time: datetime | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_time = target_time

    def due_at(self, context: Context) -> float:
        return parse_moment(self.target_time, "target_time")


class TimeSensor(_MomentSensor):
    """Waits until a time of the day on which the task started, in the time's zone or else the DAG's."""

    def __init__(self, *, target_time: time, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(target_time, time):
            raise DagError(f"Task {self.task_id!r} needs a datetime.time, not {target_time!r:.80}.")
        self.target_time = target_time

    def due_at(self, context: Context) -> float:
        zone = self.target_time.tzinfo or context.dag.timezone
        day = datetime.fromtimestamp(context.job.first_started, zone)
        return datetime.combine(day, self.target_time, zone).timestamp()


class TimeDeltaSensor(_MomentSensor):
    """Waits until `delta` after the end of the run's data interval or, if it has none, its trigger."""

    template_fields: Any = ("delta",)

    def __init__(self, *, delta: timedelta | int | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.delta = delta

    def due_at(self, context: Context) -> float:
        run = context.job.run
        return (run.interval[1] if run.interval else run.run_after) + _seconds(self.delta, "delta")

    def wait_record(self, context: Context) -> Wait | PokeReturnValue:
        wait = super().wait_record(context)
        if self.deferrable and isinstance(wait, PokeReturnValue) and not context.job.wait:
            return PokeReturnValue(True, True)  # Airflow's result when there is nothing to wait for
        return wait


class WaitSensor(_MomentSensor):
    """Waits for a time from its own start: a sleep that survives restarts."""

    template_fields: Any = ("time_to_wait",)

    def __init__(self, time_to_wait: timedelta | int | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.time_to_wait = time_to_wait

    def due_at(self, context: Context) -> float:
        return context.job.first_started + _seconds(self.time_to_wait, "time_to_wait")


def weekday_numbers(week_day: str | int | Iterable[str | int], task_id: str) -> set[int | None]:
    days = [week_day] if isinstance(week_day, str | int) else list(week_day)
    numbers = {_DAYS.get(day.lower()) if isinstance(day, str) else day for day in days}
    if not days or not numbers <= set(_DAYS.values()):
        raise DagError(
            f"Task {task_id!r} has week_day={week_day!r:.80}, but a day must be a name such as "
            "'Monday', or a number from 1 to 7."
        )
    return numbers


class DayOfWeekSensor(_MomentSensor):
    """Waits for one of some weekdays, in UTC: names, or numbers from 1 for Monday."""

    timeout = 7 * 24 * 3600.0

    def __init__(
        self, *, week_day: str | int | Iterable[str | int], use_task_logical_date: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.week_day = week_day
        self.use_task_logical_date = use_task_logical_date
        self._days = weekday_numbers(week_day, self.task_id)

    def due_at(self, context: Context) -> float:
        run = context.job.run
        if self.use_task_logical_date:
            date = datetime.fromtimestamp(
                run.run_after if run.logical_date is None else run.logical_date, UTC
            )
            # That date never changes, so a sensor that it does not suit can only time out.
            return 0.0 if date.isoweekday() in self._days else _NEVER
        today = datetime.combine(datetime.fromtimestamp(context.channel.now(), UTC), time(), UTC)
        days = (today + timedelta(days=ahead) for ahead in range(7))
        return next(day for day in days if day.isoweekday() in self._days).timestamp()


class DateTimeTrigger(BaseTrigger):
    """Fires at a moment, which is its event."""

    def __init__(self, moment: datetime, *, end_from_trigger: bool = False) -> None:
        if not isinstance(moment, datetime) or moment.tzinfo is None:
            raise InvalidInput(f"A trigger's moment must be a datetime with a zone, not {moment!r:.80}.")
        self.moment, self.end_from_trigger = moment, end_from_trigger
        if type(self).run is DateTimeTrigger.run:
            self.fires_at = moment

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while (left := self.moment.timestamp() - _now()) > 0:
            await asyncio.sleep(min(left, 60))
        yield TriggerEvent(self.moment)


class TimeDeltaTrigger(DateTimeTrigger):
    """Fires once a span of time has passed."""

    def __init__(self, delta: timedelta, *, end_from_trigger: bool = False) -> None:
        super().__init__(datetime.fromtimestamp(_now(), UTC) + delta, end_from_trigger=end_from_trigger)


def _now() -> float:
    try:
        return get_current_context().channel.now()
    except RuntimeError:  # outside a task
        return system_time()


def _seconds(span: Any, what: str) -> float:
    """A bare number is in minutes, as in Airflow."""
    if isinstance(span, timedelta):
        return span.total_seconds()
    with suppress(TypeError, ValueError):
        if (minutes := float(span)).is_integer():
            return 60 * minutes
    raise InvalidInput(f"{what} must be a timedelta or whole minutes, not {span!r:.80}.")
