"""What the engine needs from a database. SQL is portable, with `?` for parameters."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct

Row = tuple[Any, ...]
Durability = Literal["FULL", "NORMAL"]


class Table(Struct, frozen=True):
    """Some columns of a table. The first `key_length` of them identify a row."""

    name: str
    columns: tuple[str, ...]
    key_length: int

    @property
    def key(self) -> tuple[str, ...]:
        return self.columns[: self.key_length]

    @property
    def values(self) -> tuple[str, ...]:
        return self.columns[self.key_length :]


class Query(Struct, frozen=True):
    sql: str
    parameters: Sequence[Any] = ()


class RowWrite(Struct):
    """Many rows in few statements: each statement costs the writer a wait for the GIL."""

    table: Table
    rows: Sequence[Row]

    @staticmethod
    def sql(table: Table, rows: str) -> str:
        """The statement, given a query for the rows. Its columns are `column1`, `column2` and so on."""
        raise NotImplementedError


class Insert(RowWrite):
    """Add rows, passing over those that exist."""

    @staticmethod
    def sql(table: Table, rows: str) -> str:
        return f"INSERT INTO {table.name} ({', '.join(table.columns)}) {rows} ON CONFLICT DO NOTHING"


class Upsert(RowWrite):
    """Add or replace rows. No key may come twice."""

    @staticmethod
    def sql(table: Table, rows: str) -> str:
        updates = ", ".join(f"{column} = excluded.{column}" for column in table.values)
        return (
            f"INSERT INTO {table.name} ({', '.join(table.columns)}) {rows} "
            f"ON CONFLICT ({', '.join(table.key)}) DO UPDATE SET {updates}"
        )


class Update(RowWrite):
    @staticmethod
    def sql(table: Table, rows: str) -> str:
        given = {column: f"given.column{number}" for number, column in enumerate(table.columns, 1)}
        updates = ", ".join(f"{column} = {given[column]}" for column in table.values)
        match = " AND ".join(f"{table.name}.{column} = {given[column]}" for column in table.key)
        return f"UPDATE {table.name} SET {updates} FROM ({rows}) AS given WHERE {match}"


class Delete(RowWrite):
    """Remove the rows that have these values in the table's columns."""

    @staticmethod
    def sql(table: Table, rows: str) -> str:
        # Without the SELECT, SQLite would scan the table.
        given = f"SELECT * FROM ({rows}) AS given"
        return f"DELETE FROM {table.name} WHERE ({', '.join(table.columns)}) IN ({given})"


Write = RowWrite | Query


class Database(Protocol):
    """A connection that is opened when it is first used, and closed with its Store."""

    async def commit(self, writes: Iterable[Write]) -> None: ...

    async def read(self, *queries: Query) -> list[list[Row]]: ...


class Link(Protocol):
    """Carries messages between a follower and the leader, whole and in order, until it ends."""

    def send(self, message: bytes) -> None:
        """Once the link has ended, this does nothing."""

    async def receive(self) -> bytes | None:
        """None once the link has ended, as it must when the other side dies or loses the lead."""

    async def aclose(self) -> None:
        """Try briefly to deliver what was sent, and end the link."""


class Store(Protocol):
    """Every method raises `StoreError` when the database fails."""

    @property
    def logs(self) -> Database:
        """Has the table of `store.logs`. Its commits need not be durable, and never hold up the state's."""

    @property
    def local_folder(self) -> Path:
        """Private, shared by the store's engines on this machine, and there once the store is open."""

    def require_existing(self) -> None:
        """Have a store that is not there raise `NotFound`, now or in `try_lead`, instead of being created."""

    async def try_lead(self) -> bool:
        """Become the one writer unless another engine is. `open` follows."""

    async def open(self) -> None:
        """Create or migrate the schema, and let followers connect. If it fails, it gives up the lead."""

    async def close(self) -> None:
        """Give up the lead, if it is held, and release everything. It may then lead or follow again."""

    def leads(self) -> bool:
        """Whether no other engine can have taken over yet. It is asked just before each task starts."""

    async def lost(self) -> None:
        """Return if the lead is lost while the store is open. From then on `commit` raises `LeadLost`."""

    async def accept(self) -> Link:
        """The leader's end of the next link."""

    async def connect(self) -> Link | None:
        """A link to the leader, or None if there is none just now. The store is not open."""

    async def commit(self, writes: Iterable[Write]) -> None:
        """Apply all of the writes in order, durably, or none.

        A failed batch is tried again as it is, and must not apply twice. `writes` can be iterated again.
        """

    async def read(self, *queries: Query) -> list[list[Row]]:
        """The rows of each query, all from one committed state."""

    async def browse(self, *queries: Query) -> list[list[Row]]:
        """`read` for pages and listings, on a connection that nothing in the engine waits for."""

    def read_now(self, query: Query) -> list[Row]:
        """A small blocking read, from any thread."""
