"""Turns the errors of SQLite and of the file system into StoreErrors that say what to do."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from downwind.core.errors import StoreError

FIXES = {
    "SQLITE_BUSY": "Another program has it locked; close that program's transaction.",
    "SQLITE_CORRUPT": "The file is corrupt. Restore it from a backup, or move it aside to start afresh.",
    "SQLITE_FULL": "Free some disk space.",
    "SQLITE_NOTADB": "The file is corrupt or not a downwind store. Restore a backup, or name another file.",
    "SQLITE_READONLY": "Make the file and its folder writable.",
}


def explain(action: str, error: Exception) -> StoreError:
    name = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
    fix = FIXES.get(name, "Check the path, its permissions and the disk.")
    return StoreError(f"Cannot {action}: {error}. {fix}")


@contextmanager
def explained(action: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise explain(action, error) from error
