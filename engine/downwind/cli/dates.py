"""Dates as people type them, and as they like to read them."""

import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, tzinfo

from downwind.core.errors import DagError, InvalidInput
from downwind.schedules.zones import find_zone

_DAYS_AWAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
_AGO = re.compile(r"(\d{1,6}) *(minute|hour|day|week)s? +ago", re.IGNORECASE)
_ZONE_NAME = re.compile(r"(.*?) +([A-Za-z_]+(?:/[A-Za-z_+-]+)+)")
_YEAR_FIRST = re.compile(r"\d{4}")
_MAX_CHARS = 100
# A field that the text leaves out comes from the default, so two defaults show which those are.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3, 23, 59, 59, 999_999))


def parse_moment(text: str, option: str, zone: tzinfo = UTC, *, end_of_day: bool = False) -> datetime:
    """A time without a zone is in `zone`. A day without a time is its start, or else its `end_of_day`."""
    words = text.strip()
    if named := _ZONE_NAME.fullmatch(words[:_MAX_CHARS]):
        try:
            words, zone = named[1], find_zone(named[2])
        except DagError as error:
            raise InvalidInput(f"{option}: {error}") from None
    now = datetime.now(zone)
    if words.lower() == "now":
        return now
    if ago := _AGO.fullmatch(words):
        with suppress(OverflowError):
            return now.astimezone(UTC) - timedelta(**{f"{ago[2].lower()}s": int(ago[1])})
    if words.lower() in _DAYS_AWAY:
        day = now.date() + timedelta(days=_DAYS_AWAY[words.lower()])
        return datetime.combine(day, time.max if end_of_day else time.min, zone)
    moment, has_time = _read(words, option)
    if end_of_day and not has_time:
        moment = datetime.combine(moment, time.max, moment.tzinfo)
    if moment.tzinfo:
        return moment
    first, second = (moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if has_time and first.utcoffset() != second.utcoffset():
        raise InvalidInput(
            f"{option} {text!r} is ambiguous: the clocks of {zone} change then. "
            f"Write {first.isoformat()} or {second.isoformat()}."
        )
    return first


def show_moment(moment: datetime, zone: tzinfo) -> str:
    local = moment.astimezone(zone)
    return local.strftime(f"%a %Y-%m-%d %H:%M{':%S' if local.second else ''} %Z")


def _read(words: str, option: str) -> tuple[datetime, bool]:
    """The date, and whether a time was given with it."""
    from dateutil.parser import UnknownTimezoneWarning, parse

    year_first = bool(_YEAR_FIRST.match(words))
    try:
        if len(words) > _MAX_CHARS:
            raise ValueError
        with warnings.catch_warnings(action="error", category=UnknownTimezoneWarning):
            moment, filled = (parse(words, default=default, yearfirst=year_first) for default in _DEFAULTS)
            day_first = moment if year_first else parse(words, default=_DEFAULTS[0], dayfirst=True)
        if not 2 <= moment.year <= 9998 or abs(moment.utcoffset() or timedelta()) > timedelta(hours=23):
            raise ValueError
    except UnknownTimezoneWarning:
        raise InvalidInput(
            f"{option} {words!r} is ambiguous: several zones share such short names. "
            "Write an offset such as -05:00, or a name such as America/New_York."
        ) from None
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"{option} must be a date such as 2024-03-15, '15 March 2024 6:30pm', 2024-03-15T06:30+01:00 "
            f"or yesterday, not {words!r:.80}."
        ) from None
    if moment.date() != filled.date() or str(moment.year) not in words:
        raise InvalidInput(
            f"{option} {words!r} is ambiguous. Give the day, month and full year, as in 2024-03-15."
        )
    if moment != day_first:
        raise InvalidInput(
            f"{option} {words!r} is ambiguous: it may be {moment:%d %B %Y} or {day_first:%d %B %Y}. "
            f"Write {moment:%Y-%m-%d} or {day_first:%Y-%m-%d}."
        )
    if re.search(r"(UTC|GMT)[+-]", words, re.IGNORECASE):  # dateutil reads these with POSIX's reversed sign
        return _read(re.sub(r"(UTC|GMT)(?=[+-])", "", words, flags=re.IGNORECASE), option)
    return moment, moment.hour == filled.hour
