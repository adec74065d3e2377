"""Time zones by name, which is how a Plan holds them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from downwind.core.errors import DagError, suggest

_OFFSET = re.compile(r"([+-])([01]\d|2[0-3]):([0-5]\d)")


def find_zone(name: str) -> tzinfo:
    """An IANA name such as Europe/Berlin, or an offset such as +05:30."""
    if name.upper() == "UTC":
        return UTC
    if offset := _OFFSET.fullmatch(name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-size if offset[1] == "-" else size)
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(name)
    hint = suggest(name, available_timezones())
    hint = hint if hint.startswith("Did") else "Use a name such as 'Europe/Berlin' or 'UTC'."
    raise DagError(f"There is no time zone {name!r}. {hint}")


def zone_name(zone: str | tzinfo) -> str:
    """The checked name of a zone from zoneinfo, pendulum, pytz or dateutil."""
    name = zone if isinstance(zone, str) else _name_of(zone)
    find_zone(name)
    return name


def in_utc(moment: datetime, zone: tzinfo = UTC) -> datetime:
    """A plain datetime, whatever its class was. One that has no zone is taken to be in `zone`."""
    return datetime.fromtimestamp((moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp(), UTC)


def _name_of(zone: tzinfo) -> str:
    if not isinstance(zone, tzinfo):
        raise DagError(
            f"A time zone must be a name such as 'Europe/Berlin', or a ZoneInfo, not {zone!r:.80}."
        )
    _, _, from_file = str(getattr(zone, "_filename", "")).rpartition("zoneinfo/")
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None) or from_file:
        return str(name)
    offset = zone.utcoffset(None)
    if offset is None:
        raise DagError(
            f"The time zone {zone!r} has no name. Use zoneinfo.ZoneInfo('Europe/Berlin') or the like."
        )
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    return f"{'-' if offset < timedelta(0) else '+'}{hours:02}:{minutes:02}" if offset else "UTC"
