"""Reads a store's URL. No message here repeats any of it, since a misplaced password could be anywhere."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlencode, urlsplit

from downwind import InvalidInput

_HOST = re.compile(r"(\[[\w:.%]+\]|[\w.%-]*)(?::(\d{1,5}))?")
_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,62}")
_ENCODE = "In a user name or password, write @ as %40, / as %2F, ? as %3F, # as %23 and [ as %5B."


@dataclass(frozen=True)
class Address:
    dsn: str = field(repr=False)
    """For the driver: the URL without the options below."""
    place: str
    """The host and the database, which are safe to show."""
    schema: str
    lease_seconds: float
    connect_timeout: float

    def __str__(self) -> str:
        return f"the store postgresql://{self.place}"


def parse_url(url: str) -> Address:
    try:
        parts = urlsplit(url.strip())
        options = dict(parse_qsl(parts.query, keep_blank_values=True, strict_parsing=True))
    except ValueError:
        raise _bad_url(f"it cannot be parsed. {_ENCODE}") from None
    credentials, _, hosts = parts.netloc.rpartition("@")
    if "#" in url or "@" in credentials + parts.path + parts.query:
        raise _bad_url(f"it has a stray @ or #. {_ENCODE}")
    for host in hosts.split(","):
        found = _HOST.fullmatch(host)
        if not found or not 0 < int(found[2] or 1) < 2**16:
            raise _bad_url("its host or its port is not valid.")
    schema = options.pop("schema", "downwind")
    if not _SCHEMA.fullmatch(schema):
        raise _bad_url("its schema must be a name of up to 63 lower-case letters, digits and underscores.")
    if "search_path" in options:
        raise _bad_url("it sets search_path. Choose where the tables go with ?schema=NAME.")
    lease_seconds = _pop_seconds(options, "lease_seconds", default=10)
    connect_timeout = _pop_seconds(options, "connect_timeout", default=5)
    dsn = f"postgresql://{parts.netloc}{parts.path}?{urlencode(options)}"
    return Address(dsn, hosts + parts.path, schema, lease_seconds, connect_timeout)


def _pop_seconds(options: dict[str, str], name: str, default: float) -> float:
    text = options.pop(name, str(default))
    if not re.fullmatch(r"\d+(\.\d+)?", text) or not 1 <= float(text) <= 3600:
        raise _bad_url(f"its {name} must be a number from 1 to 3600.")
    return float(text)


def _bad_url(why: str) -> InvalidInput:
    return InvalidInput(
        f"The PostgreSQL URL was refused: {why} The form is postgresql://USER:PASSWORD@HOST:5432/DATABASE."
    )
