"""`airflow.utils.dates`."""

import datetime as dt
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any

from downwind import CronDataIntervalTimetable
from downwind_airflow.config import default_zone
from downwind_airflow.served.timezone import is_naive, make_aware, utcnow


def days_ago(n: float, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0) -> dt.datetime:
    today = dt.datetime.now(default_zone()).replace(
        hour=hour, minute=minute, second=second, microsecond=microsecond
    )
    return today - dt.timedelta(days=n)


def date_range(
    start_date: dt.datetime, end_date: dt.datetime | None = None, num: int | None = None, delta: Any = None
) -> list[dt.datetime]:
    """The start, and each step of a cron or a delta from it: up to the end, or `num` dates in all.

    A negative `num` goes back in time. With neither, the end is the present.
    """
    if not delta:
        return []
    start = make_aware(start_date) if is_naive(start_date) else start_date
    if num:
        if end_date:
            raise ValueError("date_range takes end_date or num, and not both.")
        return sorted(islice(_steps(start, delta, backwards=num < 0), abs(num)))
    end = make_aware(end_date) if end_date and is_naive(end_date) else end_date or utcnow()
    if end_date and end < start:
        raise ValueError(f"date_range is given an end, {end}, that is before its start, {start}.")
    return list(takewhile(lambda moment: moment <= end, _steps(start, delta, backwards=False)))


def _steps(moment: dt.datetime, delta: Any, *, backwards: bool) -> Iterator[dt.datetime]:
    zone = moment.tzinfo or dt.UTC
    ticks = CronDataIntervalTimetable(delta, zone).ticks if isinstance(delta, str) else None
    while True:
        yield moment
        if ticks:
            moment = (ticks.before(moment) if backwards else ticks.after(moment)).astimezone(zone)
        else:
            moment = moment - abs(delta) if backwards else moment + abs(delta)
