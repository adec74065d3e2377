"""The engine counts in POSIX timestamps and seconds; users speak datetimes and timedeltas."""

import math
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from downwind.core.errors import InvalidInput

_FIRST = datetime.min.replace(tzinfo=UTC).timestamp()
_LAST = datetime.max.replace(microsecond=0, tzinfo=UTC).timestamp()


def to_timestamp(moment: datetime, what: str) -> float:
    """A datetime without a zone is in UTC, as in Airflow."""
    if not isinstance(moment, datetime):
        raise InvalidInput(f"{what} must be a datetime, not {moment!r}.")
    timestamp = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    # A float rounds `datetime.max` up into the year 10000, which could be stored but never read back.
    return min(max(timestamp, _FIRST), _LAST)


def from_timestamp(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else datetime.fromtimestamp(timestamp, UTC)


def to_seconds(duration: object) -> float:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds < math.inf:
        raise ValueError("a timedelta or a number of seconds, from 0 up")
    return float(seconds)


DATE_FORMATS: dict[str, Callable[[Any], str]] = {
    "ds": lambda moment: moment.strftime("%Y-%m-%d"),
    "ds_nodash": lambda moment: moment.strftime("%Y%m%d"),
    "ts": lambda moment: moment.isoformat(),
    "ts_nodash": lambda moment: moment.strftime("%Y%m%dT%H%M%S"),
    "ts_nodash_with_tz": lambda moment: moment.isoformat().replace("-", "").replace(":", ""),
}
