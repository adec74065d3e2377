"""The Store on one SQLite file."""

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite

from downwind.core.errors import InvalidInput, NotFound, StoreError
from downwind.store import logs, sockets
from downwind.store.filelock import FileLock
from downwind.store.filesystems import refuse_network_file_system
from downwind.store.migrations import latest_version, pending_scripts
from downwind.store.protocol import Durability, Link, Query, Row, RowWrite, Table, Write
from downwind.store.sql import values_of

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"dwnd")
_BUSY_SECONDS = 2.0
_MAX_ROWS_PER_STATEMENT = 512


class _Connection(aiosqlite.Connection):
    @classmethod
    async def through(cls, connect: Callable[[], sqlite3.Connection]) -> "_Connection":
        connection = cls(connect, iter_chunk_size=64)
        try:
            await connection
        except Exception:
            connection._thread.join()  # told to stop, it would otherwise call back to a loop that may be gone
            raise
        return connection

    async def close(self) -> None:
        await super().close()
        self._thread.join()

    async def run(self, function: Callable[[sqlite3.Connection], T]) -> T:
        """Do a whole transaction in one trip to the connection's thread, not one for each statement."""
        result: T = await self._execute(function, self._conn)  # type: ignore[no-untyped-call]
        return result


class _OnDemand:
    """A connection that costs nothing until it is used."""

    def __init__(self, what: str, connect: Callable[[], sqlite3.Connection]) -> None:
        self._what = what
        self._connect = connect
        self._connection: _Connection | None = None
        self._turn = asyncio.Lock()
        self.usable = False

    async def commit(self, writes: Iterable[Write]) -> None:
        await self._run("write", partial(apply_writes, writes))

    async def read(self, *queries: Query) -> list[list[Row]]:
        return await self._run("read", partial(_select, queries))

    async def close(self) -> None:
        self.usable = False
        async with self._turn:
            connection, self._connection = self._connection, None
            if connection:
                await connection.close()

    async def _run(self, action: str, function: Callable[[sqlite3.Connection], T]) -> T:
        try:
            if self._connection is None:
                await asyncio.shield(self._open())
            if self._connection is None:
                raise StoreError(f"Cannot {action} {self._what}: it is closed.")
            return await self._connection.run(function)
        except (sqlite3.Error, OSError) as error:
            raise explain(f"{action} {self._what}", error) from error

    async def _open(self) -> None:
        async with self._turn:
            if self._connection is None and self.usable:
                self._connection = await _Connection.through(self._connect)


class SQLiteStore:
    def __init__(self, path: str | os.PathLike[str], synchronous: Durability = "FULL") -> None:
        if os.fspath(path) in ("", ":memory:"):
            raise InvalidInput("The store must be a file. For a throwaway one, use a temporary folder.")
        self.path = Path(path).expanduser().resolve()
        self._synchronous = synchronous
        self.lock = FileLock(self.path.with_name(f"{self.path.name}.lock"))
        self.local_folder = self.path.with_name(f"{self.path.name}.engine")
        self._socket_path = self.local_folder / "socket"
        self._listener: sockets.Listener | None = None
        self._is_checked = False
        self._writer: _Connection | None = None
        self._reader: _Connection | None = None
        self._blocking_reader: sqlite3.Connection | None = None
        self._blocking_turn = threading.Lock()
        self._browser = _OnDemand(f"the store {self.path}", self._connect_reader)
        self.logs_path = self.path.with_name(f"{self.path.name}.logs")
        self.logs = _OnDemand(f"the log file {self.logs_path}", self._connect_logs)

    def require_existing(self) -> None:
        if not self.path.is_file():
            raise NotFound(f"There is no store {self.path}. Check the path.")

    async def try_lead(self) -> bool:
        with self._explained("open"):
            if not self._is_checked:
                self._check_place()
            return self.lock.try_acquire()

    async def open(self) -> None:
        if not await self.try_lead():
            raise StoreError(f"The store {self.path} is in use by a downwind engine. Stop that first.")
        try:
            with self._explained("open"):
                self._writer = await _Connection.through(self._connect_writer)
                self._reader = await _Connection.through(self._connect_reader)
                self.local_folder.mkdir(mode=0o700, exist_ok=True)
                self._listener = sockets.Listener(self._socket_path)
            self._browser.usable = self.logs.usable = True
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        if self._listener:
            self._listener.close()
            self._listener = None
        await self.logs.close()
        await self._browser.close()
        # The writer closes last, because only it can fold the write-ahead log back into the file.
        with self._blocking_turn:
            if self._blocking_reader:
                self._blocking_reader.close()
            connections = (self._reader, self._writer)
            self._blocking_reader = self._reader = self._writer = None
        for connection in filter(None, connections):
            await connection.close()
        self.lock.release()
        self._is_checked = False

    def leads(self) -> bool:
        return self._writer is not None

    async def lost(self) -> None:
        await asyncio.Event().wait()  # a file lock lasts as long as its process

    async def accept(self) -> Link:
        assert self._listener is not None
        with self._explained("share"):
            return await self._listener.accept()

    async def connect(self) -> Link | None:
        with self._explained("reach the engine that leads"):
            return await sockets.connect(self._socket_path)

    async def commit(self, writes: Iterable[Write]) -> None:
        try:
            await self._opened(self._writer).run(partial(apply_writes, writes))
        except sqlite3.Error as error:
            raise explain(f"write the store {self.path}", error) from error

    async def read(self, *queries: Query) -> list[list[Row]]:
        with self._explained("read"):
            return await self._opened(self._reader).run(partial(_select, queries))

    async def browse(self, *queries: Query) -> list[list[Row]]:
        return await self._browser.read(*queries)

    def read_now(self, query: Query) -> list[Row]:
        with self._blocking_turn, self._explained("read"):
            self._opened(self._reader)
            if self._blocking_reader is None:
                self._blocking_reader = self._connect_reader()
            return _select([query], self._blocking_reader)[0]

    def _opened(self, connection: _Connection | None) -> _Connection:
        if connection is None:
            raise StoreError(f"The store {self.path} is closed.")
        return connection

    def _connect_reader(self) -> sqlite3.Connection:
        # Read-only, so that it never checkpoints: doing so beside a writer corrupts some SQLite versions.
        uri = f"{self.path.as_uri()}?mode=ro"
        return sqlite3.connect(
            uri, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )

    def _connect_logs(self) -> sqlite3.Connection:
        _create_privately(self.logs_path)
        connection = sqlite3.connect(self.logs_path, timeout=_BUSY_SECONDS, isolation_level=None)
        try:
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;"
                f"PRAGMA journal_size_limit = 16777216; {logs.SCHEMA}"
            )
        except BaseException:
            connection.close()
            raise
        return connection

    def _check_place(self) -> None:
        if self.path.is_dir():
            raise StoreError(
                f"The store {self.path} is a folder. Name a file, such as {self.path / 'state.db'}."
            )
        # Opening it would leave a write-ahead log that stayed read-only after the file had been mended.
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise StoreError(f"The store {self.path} is read-only. {_FIXES['SQLITE_READONLY']}")
        refuse_network_file_system(self.path)
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.path.exists() and not self.lock.path.exists():  # leave no lock beside another's file
            with closing(sqlite3.connect(self.path, timeout=_BUSY_SECONDS)) as connection:
                self._migrations_needed(connection)
        self._is_checked = True

    def _connect_writer(self) -> sqlite3.Connection:
        _create_privately(self.path)
        connection = sqlite3.connect(
            self.path, timeout=_BUSY_SECONDS, isolation_level=None, cached_statements=256
        )
        try:
            self._migrations_needed(connection)
            connection.executescript(
                f"PRAGMA journal_mode = WAL; PRAGMA synchronous = {self._synchronous};"
                "PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY"
            )
            if scripts := self._migrations_needed(connection):
                stamp = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {latest_version()}"
                connection.executescript(f"BEGIN IMMEDIATE; {''.join(scripts)}; {stamp}; COMMIT")
        except BaseException:
            connection.close()
            raise
        return connection

    def _migrations_needed(self, connection: sqlite3.Connection) -> list[str]:
        application, version, objects = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != APPLICATION_ID and (application or version or objects):
            raise StoreError(
                f"{self.path} is a database of some other program, not a downwind store, so it was left "
                "alone. Give downwind a file of its own."
            )
        return pending_scripts(version, f"The store {self.path}")

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise explain(f"{action} the store {self.path}", error) from error


def _create_privately(path: Path) -> None:
    # Never opened if it exists: closing any descriptor on it would drop SQLite's own locks.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))


def explain(action: str, error: Exception) -> StoreError:
    name = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
    fix = _FIXES.get(name, "Check the path, its permissions and the disk.")
    return StoreError(f"Cannot {action}: {error}. {fix}")


_FIXES = {
    "SQLITE_BUSY": "Another program has it locked; close that program's transaction.",
    "SQLITE_CORRUPT": "The file is corrupt. Restore it from a backup, or move it aside to start afresh.",
    "SQLITE_FULL": "Free some disk space.",
    "SQLITE_NOTADB": "The file is corrupt or not a downwind store. Restore a backup, or name another file.",
    "SQLITE_READONLY": "Make the file and its folder writable.",
}


def apply_writes(writes: Iterable[Write], connection: sqlite3.Connection) -> None:
    statements = _statements(writes)
    first = list(islice(statements, 2))
    if len(first) > 1:  # a lone statement, as for each hop of a chain, is a transaction already
        connection.execute("BEGIN IMMEDIATE")
    with connection:
        for sql, parameters in chain(first, statements):
            connection.execute(sql, parameters)


def _statements(writes: Iterable[Write]) -> Iterator[tuple[str, Sequence[Any]]]:
    for write in writes:
        if isinstance(write, Query):
            yield write.sql, write.parameters
            continue
        rows, start = write.rows, 0
        while left := len(rows) - start:
            # Few sizes of statement, so that each is compiled once.
            count = left if left <= 4 else min(1 << left.bit_length() - 1, _MAX_ROWS_PER_STATEMENT)
            yield (
                _statement(type(write), write.table, count),
                list(chain.from_iterable(rows[start : start + count])),
            )
            start += count


@lru_cache(maxsize=512)
def _statement(kind: type[RowWrite], table: Table, count: int) -> str:
    return kind.sql(table, values_of(table.columns, count))


def _select(queries: Sequence[Query], connection: sqlite3.Connection) -> list[list[Row]]:
    if len(queries) > 1:
        connection.execute("BEGIN")
    with connection:
        return [connection.execute(query.sql, query.parameters).fetchall() for query in queries]
