"""Commits that only the leader can make, and that apply once however often they are sent."""

from collections.abc import Callable, Iterable
from functools import partial

from downwind.plugin import LeadLost, Query, Row, Write
from downwind_postgres.connection import Connection, Session
from downwind_postgres.dialect import ColumnTypes, write_statements

_RAISE = """
    UPDATE downwind_fences SET holder = $1, commits = 0 WHERE $1 = (SELECT holder FROM downwind_lease)
"""
_END_EARLIER_LEADERS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE starts_with(application_name, $1) AND strpos(application_name, $2) = 0
        AND datname = current_database() AND usename = session_user
"""


async def raise_fences(names_prefix: str, holder: str, session: Session) -> None:
    """Once this has returned, no commit of an earlier leader is under way or can begin."""
    await session.execute(_END_EARLIER_LEADERS, names_prefix, holder)  # one may be frozen in a transaction
    if await session.execute(_RAISE, holder) == "UPDATE 0":
        raise LeadLost("Another engine has taken the lead.")


class FencedDatabase:
    """Each transaction begins by advancing a counter, in a row that names the leader.

    The row's lock makes a new leader wait for the transaction, and its name stops any later one. If the
    connection breaks, the counter tells whether the commit went in.
    """

    def __init__(
        self, connection: Connection, fence: str, holder: str, lose: Callable[[str], None], *, durable: bool
    ) -> None:
        self.connection, self._lose = connection, lose
        self.column_types: ColumnTypes = {}
        self._ours = f"name = '{fence}' AND holder = '{holder}'"
        self._begin_sql = "BEGIN" if durable else "BEGIN; SET LOCAL synchronous_commit = off"
        self._commits = 0
        self._in_doubt: Iterable[Write] | None = None

    async def read(self, *queries: Query) -> list[list[Row]]:
        return await self.connection.read(*queries)

    async def commit(self, writes: Iterable[Write]) -> None:
        """`writes` is iterated afresh for each attempt."""
        await self.connection.run("write", partial(self._commit, writes))

    async def _commit(self, writes: Iterable[Write], session: Session) -> None:
        if (earlier := self._in_doubt) is not None:
            # The lock waits for that transaction, if the server is still busy with it.
            counter = f"SELECT commits FROM downwind_fences WHERE {self._ours} FOR UPDATE"
            went_in = await session.fetchval(counter) == self._commits + 1
            self._commits += went_in
            self._in_doubt = None
            if went_in and earlier == writes:
                return
        count = f"UPDATE downwind_fences SET commits = commits + 1 WHERE {self._ours}"
        if await session.execute(f"{self._begin_sql}; {count} AND commits = {self._commits}") != "UPDATE 1":
            why = "Another engine has taken the lead, or the server has lost commits."
            self._lose(why)
            raise LeadLost(why)
        for write in writes:
            for sql, parameters in write_statements(write, self.column_types):
                await session.execute(sql, *parameters)
        self._in_doubt = writes
        await session.execute("COMMIT")
        self._in_doubt = None
        self._commits += 1
