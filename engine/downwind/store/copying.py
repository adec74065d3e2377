"""Copies a SQLite store into an empty store of any kind."""

from collections.abc import Iterator
from contextlib import AsyncExitStack, closing
from pathlib import Path

from downwind.core.errors import Conflict
from downwind.store.care import StorePath, existing_store, read_only
from downwind.store.failures import explained
from downwind.store.logs import CHUNKS
from downwind.store.protocol import Insert, Query, Row, Store, Table, Write

_BATCH_ROWS = 2000
_BATCH_CHARS = 16 * 2**20


async def copy_store(file: StorePath, target: Store) -> dict[str, int]:
    """Returns the number of rows in each table. The state goes in whole or not at all.

    Both stores are held meanwhile, so neither may have an engine running. The file is read on the loop.
    """
    source = existing_store(file)
    async with AsyncExitStack() as stack:
        for store in (source, target):
            await store.open()
            stack.push_async_callback(store.close)
        state = _Contents(source.path)
        if any(await target.read(*(Query(f"SELECT 1 FROM {table.name} LIMIT 1") for table in state.tables))):
            raise Conflict("The store to copy into is not empty, so it was left alone. Name a new one.")
        counts = {}
        if source.logs_path.exists():
            # They go first, so that a copy which is cut short leaves a store that still counts as empty.
            logs = _Contents(source.logs_path)
            await target.logs.commit([Query(f"DELETE FROM {CHUNKS.name}")])
            await target.logs.commit(logs)
            counts = logs.counts
        await target.commit(state)
    return state.counts | counts


class _Contents:
    """The writes that reproduce a file's rows, read a batch at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.counts: dict[str, int] = {}
        columns: dict[str, list[str]] = {}
        for name, column in self._select(
            "SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c "
            "WHERE t.type = 'table' AND t.name NOT GLOB 'sqlite_*'"
        ):
            columns.setdefault(name, []).append(column)
        self.tables = [Table(name, tuple(names), 0) for name, names in columns.items()]

    def __iter__(self) -> Iterator[Write]:
        for table in self.tables:
            self.counts[table.name] = 0
            for batch in _batches(self._select(f"SELECT {', '.join(table.columns)} FROM {table.name}")):
                self.counts[table.name] += len(batch)
                yield Insert(table, batch)

    def _select(self, sql: str) -> Iterator[Row]:
        with explained(f"read {self._path}"), closing(read_only(self._path)) as connection:
            yield from connection.execute(sql)


def _batches(rows: Iterator[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    chars = 0
    for row in rows:
        batch.append(row)
        chars += sum(len(value) for value in row if type(value) is str)
        if len(batch) == _BATCH_ROWS or chars > _BATCH_CHARS:
            yield batch
            batch, chars = [], 0
    if batch:
        yield batch
