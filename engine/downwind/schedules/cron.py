"""The instants that a cron expression names in a time zone.

croniter walks the wall clock only. Each time that it finds is then placed in UTC, because with a zone of
its own croniter fires twice when clocks go back.
"""

import re
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from math import ceil, floor
from typing import TYPE_CHECKING

from downwind.core.errors import DagError
from downwind.schedules.zones import find_zone

if TYPE_CHECKING:
    from croniter import croniter

CRON_PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MAX_CHARS = 1000
_RANDOM = re.compile(r"(?<![a-z])r(?![a-z])", re.IGNORECASE)
_LONGEST_CHANGE_SECONDS = 3 * 3600
_EPOCH = datetime(1970, 1, 1)


class CronNeverFires(DagError):
    pass


@dataclass(frozen=True)
class Cron:
    expression: str
    zone: str

    def __post_init__(self) -> None:
        if not isinstance(self.expression, str) or len(self.expression) > _MAX_CHARS:
            raise DagError(f"A cron expression must be a short string, not {self.expression!r:.80}.")
        _parse(self.expression)

    def after(self, moment: datetime) -> datetime:
        return _nearest(self, floor(moment.timestamp()), 1)

    def before(self, moment: datetime) -> datetime:
        return _nearest(self, ceil(moment.timestamp()), -1)

    def at_or_after(self, moment: datetime) -> datetime:
        return _nearest(self, ceil(moment.timestamp()) - 1, 1)

    def at_or_before(self, moment: datetime) -> datetime:
        return _nearest(self, floor(moment.timestamp()) + 1, -1)


@lru_cache(maxsize=1024)
def _parse(expression: str) -> "croniter":
    from croniter import CroniterBadDateError, croniter

    fields = CRON_PRESETS.get(expression.strip().lower(), expression)
    if len(fields.split()) not in (5, 6):
        raise DagError(
            f"{expression!r} is not a schedule. Write five cron fields (minute, hour, day, month, weekday) "
            f"as in '30 6 * * 1-5', or one of: {', '.join(CRON_PRESETS)}, @once, @continuous."
        )
    if _RANDOM.search(fields):
        raise DagError(f"The cron {expression!r} has an R, which would change at each load. Pick a number.")
    try:
        parsed = croniter(fields, 0.0)
        copy(parsed).get_next(float)
    except CroniterBadDateError:
        raise CronNeverFires(f"The cron {expression!r} never fires: no month has such a day.") from None
    except (ValueError, TypeError) as error:
        raise DagError(f"The cron {expression!r} is not valid: {error}") from None
    return parsed


@lru_cache(maxsize=1024)  # many DAGs share a schedule, and ask the same at the same moment
def _nearest(cron: Cron, origin: int, direction: int) -> datetime:
    """The first instant strictly after `origin`, or with a direction of -1 the last one before it."""
    zone, walker = find_zone(cron.zone), copy(_parse(cron.expression))
    every_hour = walker.expanded[1] == ["*"]
    step = walker.get_next if direction > 0 else walker.get_prev
    # Around a clock change the wall clock is out of order, so the walk starts early and stops late.
    first, last = (min, max) if direction > 0 else (max, min)
    walker.set_current(float(origin + first(_offsets_near(origin, zone))), force=True)
    found: list[int] = []
    while True:
        wall = int(step(float))
        found += [at for at in _instants(wall, zone, every_hour) if (at - origin) * direction > 0]
        if found:
            found = [best := first(found)]
            if (wall - last(_offsets_near(best, zone)) - best) * direction >= 0:
                return datetime.fromtimestamp(best, UTC)


def _instants(wall: int, zone: tzinfo, every_hour: bool) -> list[int]:
    """A skipped time comes late, and a repeated one the second time. An hourly job goes on through both."""
    first, second = (wall - _offset_of_wall(wall, zone, fold) for fold in (0, 1))
    if not every_hour or first > second:
        return [max(first, second)]
    # The moment at which the clock is put back counts as the time that it was about to show.
    return [first, second, wall - _offset_of_wall(wall - 1, zone, 0)] if first == second else [first, second]


def _offset_of_wall(wall: int, zone: tzinfo, fold: int) -> int:
    return _seconds(zone.utcoffset((_EPOCH + timedelta(seconds=wall)).replace(fold=fold)))


def _offsets_near(instant: int, zone: tzinfo) -> list[int]:
    shifts = (-_LONGEST_CHANGE_SECONDS, _LONGEST_CHANGE_SECONDS)
    return [_seconds(datetime.fromtimestamp(instant + shift, zone).utcoffset()) for shift in shifts]


def _seconds(offset: timedelta | None) -> int:
    return int(offset.total_seconds()) if offset else 0
