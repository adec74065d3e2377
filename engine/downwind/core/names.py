"""Checks on the ids that users choose."""

import re

from downwind.core.errors import DagError, DownwindError

MAX_LENGTH = 250
_ID = re.compile(r"[\w.-]+")


def check_name(what: str, name: object, error: type[DownwindError]) -> None:
    """Any printable text will do, as for a run id."""
    if not isinstance(name, str) or not name:
        raise error(f"{what} must be a non-empty string, not {name!r}.")
    if len(name) > MAX_LENGTH:
        raise error(f"{what} is {len(name):,} characters long; the limit is {MAX_LENGTH}.")
    if not name.isprintable():
        raise error(f"{what}, {name!r}, has a character that cannot be printed. Remove it.")


def check_id(what: str, name: object) -> None:
    """DAG, task and group ids have Airflow's narrower alphabet."""
    check_name(what, name, DagError)
    if not _ID.fullmatch(str(name)):
        raise DagError(f"{what}, {name!r}, may have only letters, digits, dashes, dots and underscores.")
