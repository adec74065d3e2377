"""Questions to a timetable as plain data, since its code may be in another process."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from msgspec import Struct

from downwind.core.errors import DagError
from downwind.core.schedule import Interval
from downwind.schedules.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from downwind.schedules.zones import in_utc


class TimetableQuestion(Struct, frozen=True):
    now: float
    last: Interval | None = None
    earliest: float | None = None
    latest: float | None = None
    catchup: bool = False
    manual: bool = False
    """It asks for the interval of a manual run at `now`, rather than for the run after `last`."""


class Slot(Struct, frozen=True, gc=False):
    """One run of a schedule. Its logical date is its `start`."""

    start: float
    end: float
    run_after: float

    @property
    def interval(self) -> Interval:
        return self.start, self.end


AskTimetable = Callable[[TimetableQuestion], Awaitable[Slot | None]]


def answer_timetable(
    timetable: Timetable,
    question: TimetableQuestion,
    moment: Callable[[float], datetime] = lambda timestamp: datetime.fromtimestamp(timestamp, UTC),
) -> Slot | None:
    """`moment` makes the kind of datetime that the timetable expects."""
    now, last = moment(question.now), question.last
    if question.manual:
        return _slot(timetable, DagRunInfo(now, timetable.infer_manual_data_interval(run_after=now)))
    earliest, latest = (None if at is None else moment(at) for at in (question.earliest, question.latest))
    info = timetable.next_dagrun_info(
        last_automated_data_interval=last and DataInterval(*map(moment, last)),
        restriction=TimeRestriction(earliest, latest, question.catchup, now),
    )
    if info is None:
        return None
    slot = _slot(timetable, info)
    if last and slot.interval <= last:
        raise DagError(
            f"{type(timetable).__name__}.next_dagrun_info gave {info.data_interval.start} after "
            f"{moment(last[0])}. Each run's interval must start later than the last one's."
        )
    return slot


def _slot(timetable: Timetable, info: DagRunInfo) -> Slot:
    try:
        slot = Slot(*(in_utc(time).timestamp() for time in (*info.data_interval, info.run_after)))
    except (AttributeError, TypeError):
        raise DagError(
            f"{type(timetable).__name__} gave {info!r:.120}. Return DagRunInfo.interval(start, end), "
            "DagRunInfo.exact(at) or None, and a DataInterval for a manual run."
        ) from None
    if slot.end < slot.start:
        raise DagError(f"{type(timetable).__name__} gave an interval that ends before it starts: {info}.")
    return slot
