"""The Store on PostgreSQL."""

import asyncio
import os
import secrets
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from downwind import StoreError
from downwind.plugin import Database, Durability, Link, Query, Row, Write
from downwind_postgres.address import parse_url
from downwind_postgres.connection import Connection
from downwind_postgres.errors import Unreachable
from downwind_postgres.mailbox import Mailbox
from downwind_postgres.schema import check_server, find_or_create
from downwind_postgres.term import Term, has_died_here

_LOOK_SECONDS = 0.1
_OUTAGE_LEASES = 6
"""For how many leases the calls of an engine that cannot reach the server wait, before they raise."""
_LEASE = Query("SELECT holder, expires < now() FROM downwind_lease")
_LEADERS_MAILBOX = Query(
    "SELECT mailbox FROM downwind_lease "
    "WHERE expires > now() AND NOT pg_try_advisory_xact_lock_shared(mailbox)"
)


class PostgresStore:
    def __init__(self, url: str, synchronous: Durability = "FULL") -> None:
        self._address = parse_url(url)
        self._durable = synchronous == "FULL"
        self._may_create = True
        self._key: int | None = None
        self._term: Term | None = None
        self._lookout: Connection | None = None
        """Open only while this engine neither leads nor has a link to the leader."""
        self._unreachable_since: float | None = None

    @property
    def logs(self) -> Database:
        return self._leading.logs

    @property
    def local_folder(self) -> Path:
        return Path(tempfile.gettempdir(), f"downwind-{os.geteuid()}-{self._key:x}")

    def require_existing(self) -> None:
        self._may_create = False

    async def try_lead(self) -> bool:
        if self._term is None:
            with self._riding_out_outages():
                if self._key is None:
                    await check_server(self._address)
                    find = partial(find_or_create, self._address, self._may_create)
                    self._key = await self._look().run("open", find)
                await self._claim_if_vacant(self._key)
        return self._term is not None

    async def open(self) -> None:
        try:
            if not await self.try_lead():
                raise StoreError(f"Cannot open {self._address}: an engine is using it. Stop that first.")
            await self._leading.open()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        term, self._term = self._term, None
        if term:
            await term.close()
        await self._stop_looking()

    def leads(self) -> bool:
        return self._term is not None and self._term.is_held()

    async def lost(self) -> None:
        await self._leading.ended.wait()

    async def accept(self) -> Link:
        return await self._leading.accept()

    async def connect(self) -> Link | None:
        with self._riding_out_outages():
            if found := await self._look_up(_LEADERS_MAILBOX):
                await self._stop_looking()
                mailbox = Mailbox(Connection(self._address, _name("follower"), mortal=True))
                try:
                    await mailbox.opened()
                except BaseException:
                    await mailbox.close()
                    raise
                return mailbox.dial(found[0][0])
        await asyncio.sleep(_LOOK_SECONDS)  # the caller looks as often as would suit a file
        return None

    async def commit(self, writes: Iterable[Write]) -> None:
        term = self._leading
        term.check()
        await term.state.commit(writes)
        term.check()  # the process may have been frozen since the server answered

    async def read(self, *queries: Query) -> list[list[Row]]:
        return await self._leading.reader.read(*queries)

    async def browse(self, *queries: Query) -> list[list[Row]]:
        return await self._leading.browser.read(*queries)

    def read_now(self, query: Query) -> list[Row]:
        return self._leading.read_now(query)

    @property
    def _leading(self) -> Term:
        if (term := self._term) is None:
            raise StoreError(f"The connection to {self._address} is closed.")
        return term

    async def _claim_if_vacant(self, key: int) -> None:
        [(holder, has_expired)] = await self._look_up(_LEASE)
        folder = self._private_folder()
        departed = holder if has_died_here(folder, holder) else None
        if has_expired or departed:
            term = Term(self._address, key, folder, durable=self._durable)
            try:
                if await term.claim(departed):
                    await self._stop_looking()
                    self._term = term
            finally:
                if self._term is None:
                    await term.close()

    def _private_folder(self) -> Path:
        try:
            folder = self.local_folder
            folder.mkdir(mode=0o700, exist_ok=True)
            found = folder.lstat()
        except OSError as error:
            raise StoreError(
                f"Cannot make a temporary folder: {error}. Set TMPDIR to a writable one."
            ) from None
        if found.st_uid != os.geteuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o077:
            raise StoreError(f"{folder} is not a private folder of this user. Remove it, or set TMPDIR.")
        return folder

    def _look(self) -> Connection:
        if self._lookout is None:
            self._lookout = Connection(self._address, _name("lookout"))
        return self._lookout

    async def _look_up(self, query: Query) -> list[Row]:
        [found] = await self._look().read(query)
        self._unreachable_since = None
        return found

    async def _stop_looking(self) -> None:
        lookout, self._lookout = self._lookout, None
        if lookout:
            await lookout.close()

    @contextmanager
    def _riding_out_outages(self) -> Iterator[None]:
        """For a while, a server that has been reached before counts only as having no leader."""
        try:
            yield
        except Unreachable:
            since = self._unreachable_since = self._unreachable_since or time.monotonic()
            if self._key is None or time.monotonic() - since > _OUTAGE_LEASES * self._address.lease_seconds:
                raise


def _name(purpose: str) -> str:
    return f"downwind {purpose} {secrets.token_hex(8)}"
