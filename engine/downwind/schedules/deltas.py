"""Schedules that step by a timedelta or a relativedelta. They count in UTC, through any clock change."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeAlias

from downwind.core.errors import DagError

if TYPE_CHECKING:
    from dateutil.relativedelta import relativedelta

Delta: TypeAlias = "timedelta | relativedelta"

_SOME_DAY = datetime(2001, 1, 1, tzinfo=UTC)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_RELATIVE = ("years", "months", "days", "leapdays", "hours", "minutes", "seconds", "microseconds")
_ABSOLUTE = ("year", "month", "day", "hour", "minute", "second", "microsecond")


@dataclass(frozen=True)
class Steps:
    """Unlike a cron's, these ticks start from wherever they are asked to."""

    delta: Delta

    def __post_init__(self) -> None:
        check_delta(self.delta, "A schedule's interval")
        if self.after(self.after(_SOME_DAY)) <= self.after(_SOME_DAY):
            raise DagError(f"A schedule's interval must be longer than zero, not {self.delta!r}.")

    def after(self, moment: datetime) -> datetime:
        return moment + self.delta

    def before(self, moment: datetime) -> datetime:
        return moment - self.delta

    def at_or_after(self, moment: datetime) -> datetime:
        return moment

    at_or_before = at_or_after

    def round_down(self, moment: datetime, anchor: datetime) -> datetime:
        """To a whole number of steps since 1970 or, as months vary in length, since `anchor`."""
        if getattr(self.delta, "months", 0) or getattr(self.delta, "years", 0):
            while self.after(anchor) <= moment:
                anchor = self.after(anchor)
            return anchor
        return moment - (moment - _EPOCH) % (self.after(self.after(_SOME_DAY)) - self.after(_SOME_DAY))


def is_delta(value: object) -> bool:
    if isinstance(value, timedelta):
        return True
    from dateutil.relativedelta import relativedelta

    return isinstance(value, relativedelta)


def check_delta(delta: Delta, what: str) -> None:
    if not is_delta(delta):
        raise DagError(f"{what} must be a timedelta or a relativedelta, not {delta!r:.80}.")
    try:
        backwards = _SOME_DAY + delta < _SOME_DAY
    except (OverflowError, ValueError):
        raise DagError(f"{what}, {delta!r}, is too long.") from None
    if backwards:
        raise DagError(f"{what} cannot be negative, as {delta!r} is.")


def delta_to_plain(delta: Delta) -> float | dict[str, Any]:
    if isinstance(delta, timedelta):
        return delta.total_seconds()
    fields = {name: getattr(delta, name) for name in _RELATIVE if getattr(delta, name)}
    fields |= {name: getattr(delta, name) for name in _ABSOLUTE if getattr(delta, name) is not None}
    return fields | ({"weekday": [delta.weekday.weekday, delta.weekday.n]} if delta.weekday else {})


def delta_from_plain(plain: float | dict[str, Any]) -> Delta:
    if not isinstance(plain, dict):
        return timedelta(seconds=plain)
    from dateutil.relativedelta import relativedelta, weekday

    fields: dict[str, Any] = {**plain, "weekday": weekday(*plain["weekday"]) if "weekday" in plain else None}
    return relativedelta(**fields)


def describe_delta(delta: Delta) -> str:
    """Such as `1 day 6 hours`."""
    if isinstance(delta, timedelta):
        minutes, seconds = divmod(delta.total_seconds(), 60)
        hours, minutes = divmod(minutes, 60)
        sizes = {"days": hours // 24, "hours": hours % 24, "minutes": minutes, "seconds": seconds}
    else:
        sizes = {name: getattr(delta, name) for name in _RELATIVE}
    words = [f"{size:g} {unit[:-1] if size == 1 else unit}" for unit, size in sizes.items() if size]
    return " ".join(words) or "0 seconds"
