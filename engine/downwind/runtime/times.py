"""The engine's timestamps as its callers see them: in UTC."""

from datetime import UTC, datetime


def utc(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def moment(timestamp: float | None) -> datetime | None:
    """For a time such as `started`, which is stored as 0 until it has come."""
    return utc(timestamp) if timestamp else None


def iso(timestamp: float, timespec: str = "auto") -> str:
    return utc(timestamp).isoformat(timespec=timespec)
