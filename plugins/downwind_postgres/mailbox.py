"""Links between replicas, through a table of messages.

NOTIFY only rings the bell. It has no privileges of its own, so anyone in the database could read or forge
what it carried.
"""

import asyncio
import secrets
import time
from collections import deque
from contextlib import suppress
from contextvars import Context

from downwind import StoreError
from downwind_postgres.connection import Connection, Session

_HELLO, _PART, _LAST_PART, _GOODBYE = "hello", "part", "last part", "goodbye"
_PART_BYTES = 2**16
_PARTS_AT_ONCE = 128
_CHECK_SECONDS = 0.5
_FLUSH_SECONDS = 0.5

_SEND = """
    WITH sent AS (
        INSERT INTO downwind_messages (sender, recipient, kind, body)
        SELECT $1, * FROM unnest($2::bigint[], $3::text[], $4::bytea[]) RETURNING recipient
    ) SELECT pg_notify('downwind_' || recipient, '') FROM sent
"""
_COLLECT = f"""
    WITH taken AS (
        DELETE FROM downwind_messages WHERE recipient = $1 AND position = ANY(ARRAY(
            SELECT position FROM downwind_messages WHERE recipient = $1 ORDER BY 1 LIMIT {_PARTS_AT_ONCE}
        )) RETURNING *
    ) SELECT sender, kind, body FROM taken ORDER BY position
"""
# A mailbox's session holds the advisory lock of its number. A link needs both ends, and one must lead.
_GONE = """
    SELECT peer FROM unnest($2::bigint[]) AS peer WHERE pg_try_advisory_xact_lock_shared(peer)
        OR NOT EXISTS (SELECT FROM downwind_lease WHERE mailbox IN ($1, peer) AND expires > now())
"""
_SWEEP = """
    DELETE FROM downwind_messages WHERE recipient <> $1 AND pg_try_advisory_xact_lock_shared(recipient)
"""


class MailLink:
    def __init__(self, mailbox: "Mailbox", peer: int) -> None:
        self._mailbox, self._peer = mailbox, peer
        self._parts: list[bytes] = []
        self._received: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._has_ended = False

    def send(self, message: bytes) -> None:
        if not self._has_ended:
            for start in range(0, len(message), _PART_BYTES):
                end = start + _PART_BYTES
                self._mailbox.post(
                    self._peer, _PART if end < len(message) else _LAST_PART, message[start:end]
                )

    async def receive(self) -> bytes | None:
        return None if self._has_ended and self._received.empty() else await self._received.get()

    async def aclose(self) -> None:
        await self._mailbox.hang_up(self._peer)

    def deliver(self, part: bytes, *, is_last: bool) -> None:
        self._parts.append(part)
        if is_last:
            self._received.put_nowait(b"".join(self._parts))
            self._parts = []

    def end(self) -> None:
        self._has_ended = True
        self._received.put_nowait(None)


class Mailbox:
    """Lasts as long as one session does. Its links then end, since a message may have been lost.

    The leader's, which is given the `holder` of the lease, takes any number of links. A follower's makes one.
    """

    def __init__(self, connection: Connection, holder: str | None = None) -> None:
        self._connection, self._holder = connection, holder
        self._number = secrets.randbits(63)
        self._links: dict[int, MailLink] = {}
        self._arrivals: asyncio.Queue[MailLink | None] = asyncio.Queue()
        self._outgoing: deque[tuple[int, str, bytes]] = deque()
        self._has_mail = self._needs_sweeping = False
        self._wake, self._flushed = asyncio.Event(), asyncio.Event()
        self._opened: asyncio.Future[StoreError | None] = asyncio.get_running_loop().create_future()
        self._serving = asyncio.create_task(self._serve(), name="downwind-mailbox", context=Context())

    async def opened(self) -> None:
        if failure := await asyncio.shield(self._opened):
            raise failure

    def dial(self, leader: int) -> MailLink:
        self._links[leader] = link = MailLink(self, leader)
        self.post(leader, _HELLO)
        return link

    async def accept(self) -> MailLink | None:
        """None once the mailbox has ended."""
        return None if self._serving.done() else await self._arrivals.get()

    def post(self, peer: int, kind: str, body: bytes = b"") -> None:
        if not self._serving.done():
            self._outgoing.append((peer, kind, body))
            self._flushed.clear()
            self._wake.set()

    async def hang_up(self, peer: int) -> None:
        self._end_link(peer)
        self.post(peer, _GOODBYE)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_FLUSH_SECONDS):
                    await self._flushed.wait()
        finally:
            if not self._holder:
                await self.close()

    async def close(self) -> None:
        await self._connection.close()
        await asyncio.wait([self._serving])

    async def _serve(self) -> None:
        failure = StoreError(f"The connection to {self._connection.address} is closed.")
        try:
            await self._connection.run("reach", self._exchange)
        except StoreError as error:
            failure = error
        finally:
            if not self._opened.done():
                self._opened.set_result(failure)
            for peer in list(self._links):
                self._end_link(peer)
            self._arrivals.put_nowait(None)
            self._flushed.set()

    async def _exchange(self, session: Session) -> None:
        await session.execute("SELECT pg_advisory_lock($1)", self._number)
        await session.add_listener(f"downwind_{self._number}", self._ring)
        if self._holder:
            publish = "UPDATE downwind_lease SET mailbox = $1 WHERE holder = $2"
            await session.execute(publish, self._number, self._holder)
        self._opened.set_result(None)
        check_at = 0.0
        while True:
            self._wake.clear()
            await self._send(session)
            gone = []
            if time.monotonic() >= check_at:  # this also keeps the server from ending the session as idle
                gone = await session.fetch(_GONE, self._number, list(self._links))
                check_at = time.monotonic() + _CHECK_SECONDS
            has_more, self._has_mail = self._has_mail or bool(gone), False  # last words come before the end
            while has_more:
                has_more = await self._collect(session) == _PARTS_AT_ONCE
            for (peer,) in gone:
                self._end_link(peer)
            if self._needs_sweeping:
                self._needs_sweeping = False
                await session.execute(_SWEEP, self._number)
            with suppress(TimeoutError):
                async with asyncio.timeout(check_at - time.monotonic()):
                    await self._wake.wait()

    async def _send(self, session: Session) -> None:
        while self._outgoing:
            parts = [self._outgoing.popleft() for _ in range(min(len(self._outgoing), _PARTS_AT_ONCE))]
            await session.execute(_SEND, self._number, *zip(*parts, strict=True))
        self._flushed.set()

    async def _collect(self, session: Session) -> int:
        parts = await session.fetch(_COLLECT, self._number)
        for sender, kind, body in parts:
            if kind == _HELLO:
                self._links[sender] = MailLink(self, sender)
                self._arrivals.put_nowait(self._links[sender])
            elif kind == _GOODBYE:
                self._end_link(sender)
            elif link := self._links.get(sender):
                link.deliver(body, is_last=kind == _LAST_PART)
        return len(parts)

    def _ring(self, *_: object) -> None:
        self._has_mail = True
        self._wake.set()

    def _end_link(self, peer: int) -> None:
        if link := self._links.pop(peer, None):
            link.end()
            self._needs_sweeping = True
