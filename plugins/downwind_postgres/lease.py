"""The right to lead: an advisory lock, and a lease that says for how long its holder may run tasks.

The lock alone would not do. The server frees it when a connection breaks, and the holder may not know yet;
and a frozen holder keeps its connection. So the holder counts its lease down on its own clock and stops
its tasks before the end, and nobody else claims the lock until the end has come on the server's clock.
"""

import asyncio
import time
from contextlib import suppress
from functools import partial

from downwind import StoreError
from downwind_postgres.connection import Connection, Session

_USABLE_SHARE = 0.75
"""The rest of a lease is for stopping tasks."""
_RENEWAL_SHARE = 0.1
_RETRY_SECONDS = 0.1
_RESIGN_SECONDS = 1.0

# On Linux, the monotonic clock stands still while the machine is suspended.
_now = partial(time.clock_gettime, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Lease:
    """Its coroutines run on a loop of their own, so that a task which blocks the host's costs no failover."""

    def __init__(self, connection: Connection, store_key: int, holder: str) -> None:
        self._connection, self._holder = connection, holder
        self._seconds = connection.address.lease_seconds
        self.renewal_seconds = _RENEWAL_SHARE * self._seconds
        self._extend = f"UPDATE downwind_lease SET expires = now() + interval '{self._seconds} seconds'"
        self._lock = f"pg_try_advisory_lock({store_key})"
        self._renewed = float("-inf")
        self._renewing: asyncio.Task[None] | None = None
        self.trouble = ""
        """Why the last renewal failed, if it did."""

    def is_held(self) -> bool:
        return _now() - self._renewed < _USABLE_SHARE * self._seconds

    def is_overdue(self) -> bool:
        return _now() - self._renewed > 2 * self.renewal_seconds

    async def claim(self, departed: str | None) -> bool:
        """`departed` is a holder that is known to have stopped, whose lease need not be waited out."""
        is_vacant = f"holder = '{departed}'" if departed else "expires < now()"
        # CASE, so that the lock is not tried while the lease is another's.
        sql = (
            f"{self._extend}, holder = '{self._holder}', mailbox = 0 "
            f"WHERE CASE WHEN {is_vacant} THEN {self._lock} END"
        )
        claimed = await self._connection.run("lead", partial(self._record, sql))
        if claimed:
            self._renewing = asyncio.create_task(self._keep())
        return claimed

    async def resign(self) -> None:
        if self._renewing:
            self._renewing.cancel()
            await asyncio.wait([self._renewing])
            expire = f"UPDATE downwind_lease SET expires = '-infinity' WHERE holder = '{self._holder}'"
            sql = f"{expire}; SELECT pg_advisory_unlock_all()"
            with suppress(StoreError, TimeoutError):  # then it runs out by itself
                async with asyncio.timeout(_RESIGN_SECONDS):
                    await self._connection.run("leave", lambda session: session.execute(sql))
        await self._connection.close()

    async def _keep(self) -> None:
        # After a restart of the server, this takes the lock again.
        sql = f"{self._extend} WHERE CASE WHEN holder = '{self._holder}' THEN {self._lock} END"
        while self.is_held():
            await asyncio.sleep(_RETRY_SECONDS if self.trouble else self.renewal_seconds)
            try:
                renewed = await self._connection.run("reach", partial(self._record, sql))
                self.trouble = "" if renewed else "Another session has the lock or the lease."
            except StoreError as error:
                self.trouble = str(error)

    async def _record(self, sql: str, session: Session) -> bool:
        """`sql` has no parameters, and so goes as one message. A session whose client froze between two
        would not count as idle, and would keep the lock."""
        asked = _now()  # before the server starts its count
        is_ours: bool = await session.execute(sql) == "UPDATE 1"
        if is_ours:
            self._renewed = asked
        return is_ours
