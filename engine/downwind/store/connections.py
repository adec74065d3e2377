"""SQLite connections that do each whole transaction in one trip to their thread."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any, TypeVar

import aiosqlite

from downwind.core.errors import StoreError
from downwind.store.failures import explained
from downwind.store.protocol import Query, Row, RowWrite, Table, Write
from downwind.store.sql import values_of

T = TypeVar("T")

_MAX_ROWS_PER_STATEMENT = 512


class Connection(aiosqlite.Connection):
    @classmethod
    async def through(cls, connect: Callable[[], sqlite3.Connection]) -> "Connection":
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


class OnDemand:
    """A connection that costs nothing until it is used."""

    def __init__(self, what: str, connect: Callable[[], sqlite3.Connection]) -> None:
        self._what = what
        self._connect = connect
        self._connection: Connection | None = None
        self._turn = asyncio.Lock()
        self.usable = False

    async def commit(self, writes: Iterable[Write]) -> None:
        await self._run("write", partial(apply_writes, writes))

    async def read(self, *queries: Query) -> list[list[Row]]:
        return await self._run("read", partial(read_rows, queries))

    async def close(self) -> None:
        self.usable = False
        async with self._turn:
            connection, self._connection = self._connection, None
            if connection:
                await connection.close()

    async def _run(self, action: str, function: Callable[[sqlite3.Connection], T]) -> T:
        with explained(f"{action} {self._what}"):
            if self._connection is None:
                await asyncio.shield(self._open())
            if self._connection is None:
                raise StoreError(f"Cannot {action} {self._what}: it is closed.")
            return await self._connection.run(function)

    async def _open(self) -> None:
        async with self._turn:
            if self._connection is None and self.usable:
                self._connection = await Connection.through(self._connect)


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


def read_rows(queries: Sequence[Query], connection: sqlite3.Connection) -> list[list[Row]]:
    if len(queries) > 1:
        connection.execute("BEGIN")
    with connection:
        return [connection.execute(query.sql, query.parameters).fetchall() for query in queries]
