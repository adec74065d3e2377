"""One engine's time as the leader, from its claim on the lease until it gives that up."""

import asyncio
import logging
import secrets
import time
from contextlib import ExitStack, suppress
from contextvars import Context
from functools import partial
from pathlib import Path

from anyio.from_thread import start_blocking_portal

from downwind import StoreError
from downwind.plugin import FileLock, LeadLost, Link, Query, Row
from downwind_postgres.address import Address
from downwind_postgres.connection import Connection
from downwind_postgres.errors import Unreachable
from downwind_postgres.fence import FencedDatabase, raise_fences
from downwind_postgres.lease import Lease
from downwind_postgres.mailbox import Mailbox
from downwind_postgres.schema import migrate

_log = logging.getLogger("downwind.postgres")

_REOPEN_SECONDS = 0.1
_OVERDUE_TICK_SECONDS = 0.005
_YIELD_SECONDS = 0.0002
_LOOP_READ_SECONDS = 2.0
"""For how long `read_now` may block the host's loop."""


class Term:
    def __init__(self, address: Address, store_key: int, folder: Path, *, durable: bool) -> None:
        self._address, self._folder = address, folder
        self._holder = holder = secrets.token_hex(8)
        self._names_prefix = f"downwind {store_key:x} "
        self._loop = asyncio.get_running_loop()
        self._sign_of_life = _sign_of_life(folder, holder)
        self.ended = asyncio.Event()
        self._why_lost = ""
        self._watching: asyncio.Task[None] | None = None
        self._mailbox: Mailbox | None = None

        self.reader = self._connection("reader", patient=True)
        self.browser = self._connection("browser", patient=True)
        state, logs = self._connection("writer", patient=True), self._connection("logs", patient=True)
        self.state = FencedDatabase(state, "state", holder, self._lose, durable=durable)
        self.logs = FencedDatabase(logs, "logs", holder, self._lose, durable=True)
        self._connections = (state, logs, self.reader, self.browser)

        # These two are used on the loop of a thread of their own.
        self._blocking_reader = self._connection("blocking reader", patient=True)
        lock = self._connection("lock", mortal=True)
        self._lease = Lease(lock, store_key, holder)
        self._thread = ExitStack()
        self._portal = self._thread.enter_context(start_blocking_portal(name="downwind-postgres"))

    async def claim(self, departed: str | None) -> bool:
        self._sign_of_life.try_acquire()
        if not await asyncio.wrap_future(self._portal.start_task_soon(self._lease.claim, departed)):
            return False
        self._watching = asyncio.create_task(self._watch(), name="downwind-lease", context=Context())
        if departed:
            _sign_of_life(self._folder, departed).path.unlink(missing_ok=True)
        return True

    async def open(self) -> None:
        writer = self.state.connection
        await writer.run("open", partial(raise_fences, self._names_prefix, self._holder))
        types = await writer.run("migrate", partial(migrate, self._address))
        self.state.column_types = self.logs.column_types = types
        await self._open_mailbox()

    async def close(self) -> None:
        self._why_lost = self._why_lost or "The store is closed."
        try:
            if self._watching:
                self._watching.cancel()
                await asyncio.wait([self._watching])
            if self._mailbox:
                await self._mailbox.close()
            for connection in self._connections:
                await connection.close()
        finally:
            try:
                await asyncio.wrap_future(self._portal.start_task_soon(self._close_in_thread))
            finally:
                self._thread.close()
                self._sign_of_life.path.unlink(missing_ok=True)
                self._sign_of_life.release()

    def is_held(self) -> bool:
        """Once false, it stays so."""
        if not self._why_lost and not self._lease.is_held():
            self._lose(f"The lease ran out. {self._lease.trouble or 'This process was paused or cut off.'}")
        return not self._why_lost

    def check(self) -> None:
        if not self.is_held():
            raise LeadLost(self._why_lost)

    async def accept(self) -> Link:
        while self.is_held():
            if self._mailbox and (link := await self._mailbox.accept()):
                return link
            await asyncio.sleep(_REOPEN_SECONDS)
            with suppress(Unreachable):
                await self._open_mailbox()
        never: asyncio.Future[Link] = self._loop.create_future()
        return await never

    def read_now(self, query: Query) -> list[Row]:
        try:
            reading = self._portal.start_task_soon(self._blocking_reader.read, query)
        except RuntimeError:  # a thread has outlived the term
            raise LeadLost(self._why_lost) from None
        try:
            return reading.result(_LOOP_READ_SECONDS if self._is_on_loop() else None)[0]
        except TimeoutError:
            reading.cancel()
            raise StoreError(
                f"Cannot read {self._address} without blocking the event loop any longer. "
                "In async code, take the value as an argument, or await the call's async form."
            ) from None

    def _connection(self, purpose: str, **options: bool) -> Connection:
        return Connection(self._address, f"{self._names_prefix}{self._holder} {purpose}", **options)

    async def _open_mailbox(self) -> None:
        if self._mailbox:
            await self._mailbox.close()
        self._mailbox = Mailbox(self._connection("mailbox", mortal=True), self._holder)
        await self._mailbox.opened()

    async def _watch(self) -> None:
        was_troubled = False
        while self.is_held():
            trouble = self._lease.trouble
            if trouble and not was_troubled:
                _log.warning("%s The leader is reconnecting.", trouble)
            was_troubled = bool(trouble)
            if self._lease.is_overdue():
                time.sleep(_YIELD_SECONDS)  # a saturated loop can starve the lease's thread of the GIL
                await asyncio.sleep(_OVERDUE_TICK_SECONDS)
            else:
                await asyncio.sleep(self._lease.renewal_seconds)

    def _lose(self, why: str) -> None:
        if self._why_lost:
            return
        self._why_lost = why
        _log.warning("This engine no longer leads %s. %s", self._address, why)
        self.ended.set()
        for connection in self._connections:
            connection.abort(LeadLost(why))

    async def _close_in_thread(self) -> None:
        await self._blocking_reader.close()
        await self._lease.resign()

    def _is_on_loop(self) -> bool:
        with suppress(RuntimeError):
            return asyncio.get_running_loop() is self._loop
        return False


def _sign_of_life(folder: Path, holder: str) -> FileLock:
    return FileLock(folder / f"{holder}.lock")


def has_died_here(folder: Path, holder: str) -> bool:
    """Whether a leader was on this machine, and its process has ended."""
    sign = _sign_of_life(folder, holder)
    is_free = holder.isalnum() and sign.path.exists() and sign.try_acquire()
    sign.release()
    return is_free
