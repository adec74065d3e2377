"""Backs up, restores and checks a SQLite store. An engine may be running, except for a restore."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import MsgspecError

from downwind.core.errors import Conflict, InvalidInput, StoreError
from downwind.core.plan import RETURN_KEY
from downwind.core.records import IN_XCOMS
from downwind.core.states import RunState, TaskState
from downwind.store import rows
from downwind.store.deletion import TABLES_OF_A_RUN
from downwind.store.failures import explained
from downwind.store.opening import open_store
from downwind.store.protocol import Store
from downwind.store.sqlite import APPLICATION_ID, SQLiteStore

StorePath = str | os.PathLike[str]

_SHOWN = 20
_RULES = {
    "runs whose plan is missing": "runs WHERE version NOT IN (SELECT version FROM plans)",
    "runs in an unknown state": f"runs WHERE state NOT IN {tuple(map(str, RunState))}",
    "runs whose state and end disagree": "runs WHERE (ended = 0) <> (state IN ('queued', 'running'))",
    "tasks in an unknown state": f"task_instances WHERE state NOT IN {tuple(map(str, TaskState))}",
    "tasks whose result is missing": (
        f"task_instances AS i WHERE result = '{IN_XCOMS}' AND run_key IN (SELECT run_key FROM runs) "
        "AND NOT EXISTS (SELECT 1 FROM xcoms WHERE "
        f"(run_key, task_id, map_index, name) = (i.run_key, i.task_id, i.map_index, '{RETURN_KEY}'))"
    ),
    **{
        f"rows of {table} whose run is missing": (
            f"{table} WHERE run_key NOT IN (SELECT run_key FROM runs) "
            "AND run_key NOT IN (SELECT run_key FROM deleted_runs)"
        )
        for table in TABLES_OF_A_RUN
    },
}


def backup(store: StorePath, to: StorePath) -> Path:
    """Copy a store as of one commit to a new file, and its task logs to that name plus `.logs`."""
    source, target = existing_store(store), as_file(to)
    if taken := [path for path in _files(target) if path.exists()]:
        raise Conflict(f"{taken[0]} exists already. Give the backup a new name, or remove that first.")
    with explained(f"back up {source.path} to {target.path}"), _copy_beside(source, target) as copies:
        _move_in(copies, target)
    return target.path


def restore(backup: StorePath, to: StorePath) -> Path | None:
    """Put a backup in a stopped store's place. What was there is kept, under the name that is returned."""
    source, target = existing_store(backup), as_file(to)
    if source.path == target.path or target.path.is_dir():
        raise InvalidInput(f"Cannot restore onto {target.path}. Name the store's own file.")
    if problems := check_integrity(source.path):
        raise StoreError(f"The backup {source.path} is damaged, so nothing was changed: {problems[0]}")
    with explained(f"restore {source.path} to {target.path}"), _copy_beside(source, target) as copies:
        if not target.lock.try_acquire():
            raise Conflict(f"An engine is running on {target.path}. Stop every engine on it, then restore.")
        try:
            kept = _move_aside(target)
            _move_in(copies, target)
        finally:
            target.lock.release()
    return kept


def check_integrity(store: StorePath) -> list[str]:
    """What is wrong with a store's files and with what they hold. Empty if nothing is."""
    source = existing_store(store)
    problems = []
    for path in filter(Path.exists, (source.path, source.logs_path)):
        try:
            with closing(read_only(path)) as connection:
                connection.execute("BEGIN")
                found = [text for (text,) in connection.execute(f"PRAGMA integrity_check({_SHOWN})")]
                if found == ["ok"]:
                    found = list(_faults_in(connection)) if path == source.path else []
        except sqlite3.Error as error:
            found = [str(error)]
        problems += [f"{path.name}: {problem}" for problem in found]
    return problems


def _faults_in(connection: sqlite3.Connection) -> Iterator[str]:
    if not _is_store(connection):
        yield "it is not a downwind store"
        return
    for what, where in _RULES.items():
        if count := connection.execute(f"SELECT count(*) FROM {where}").fetchone()[0]:
            yield f"{what}: {count:,}"
    for what, sql, decode in (
        ("plans", "SELECT plan FROM plans", rows.decode_plan),
        ("tasks", "SELECT details FROM task_instances WHERE details <> ''", rows.stored_details),
    ):
        count = 0
        for (text,) in connection.execute(sql):
            try:
                decode(text)
            except (MsgspecError, TypeError):
                count += 1
        if count:
            yield f"{what} that cannot be read: {count:,}"


def _is_store(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID)


def as_file(place: StorePath | Store) -> SQLiteStore:
    store = open_store(place)
    if not isinstance(store, SQLiteStore):
        raise InvalidInput(
            "This works only on a SQLite file. For PostgreSQL, use pg_dump, pg_restore and pg_amcheck."
        )
    return store


def existing_store(path: StorePath) -> SQLiteStore:
    store = as_file(path)
    store.require_existing()
    return store


def read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", isolation_level=None, uri=True)


def _files(store: SQLiteStore) -> list[Path]:
    # A write-ahead log that was left beside another file would be applied to it.
    return [Path(f"{path}{end}") for path in (store.path, store.logs_path) for end in ("", "-wal", "-shm")]


@contextmanager
def _copy_beside(source: SQLiteStore, target: SQLiteStore) -> Iterator[SQLiteStore]:
    """Whole, durable copies on the target's disk, so that only a rename is left to do."""
    target.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".downwind-", dir=target.path.parent) as folder:
        copies = SQLiteStore(Path(folder, "copy"))
        for original, copy in ((source.path, copies.path), (source.logs_path, copies.logs_path)):
            if original.exists():
                with closing(read_only(original)) as connection:
                    if original == source.path and not _is_store(connection):
                        raise StoreError(f"{original} is not a downwind store.")
                    connection.execute("VACUUM INTO ?", (str(copy),))
                copy.chmod(0o600)
                _flush(copy)
        yield copies


def _move_in(copies: SQLiteStore, target: SQLiteStore) -> None:
    if copies.logs_path.exists():
        copies.logs_path.rename(target.logs_path)
    copies.path.rename(target.path)
    _flush(target.path.parent)


def _move_aside(store: SQLiteStore) -> Path | None:
    aside = SQLiteStore(f"{store.path}.replaced-{datetime.now(UTC):%Y%m%dT%H%M%S%f}")
    for path, new_path in zip(_files(store), _files(aside), strict=True):
        if path.exists():
            path.rename(new_path)
    return aside.path if aside.path.exists() else None


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
