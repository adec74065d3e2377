"""Stores the reply to a follower's command in the commit of its effect, so that none is applied twice."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec import msgpack

from downwind.runtime.batched import Batched
from downwind.runtime.service import Batch, Service
from downwind.store.protocol import Insert, Query, Table

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

_RECEIPTS = Table("receipts", ("sender", "highest", "created", "replies"), 2)
_KEEP_SECONDS = 7 * 24 * 3600
"""For how long the receipts of a follower that has gone silent are kept."""


class Receipts(Service):
    def __init__(self, leader: "Leader") -> None:
        super().__init__(leader)
        self._new: dict[str, dict[int, bytes]] = {}
        self._oldest_open: dict[str, int] = {}
        self._stored = Batched(self._load)

    def add(self, sender: str, number: int, reply: bytes, oldest_open: int) -> None:
        """Call it with no await since the command's changes."""
        self._new.setdefault(sender, {})[number] = reply
        self._oldest_open[sender] = oldest_open

    async def find(self, sender: str, number: int) -> bytes | None:
        return (await self._stored.get(sender) or {}).get(number)

    def tidy(self, sender: str, oldest_open: int) -> None:
        """A follower's link has ended."""
        self._drop(sender, oldest_open)
        expired = self.leader.clock.now() - _KEEP_SECONDS
        self.leader.write(Query("DELETE FROM receipts WHERE created < ?", (expired,)))

    def gathered(self, batch: Batch) -> None:
        while self._new:
            sender, replies = self._new.popitem()
            row = (sender, max(replies), self.leader.clock.now(), b64encode(msgpack.encode(replies)).decode())
            self._drop(sender, self._oldest_open.pop(sender))
            self.leader.write(Insert(_RECEIPTS, [row]))

    def _drop(self, sender: str, below: int) -> None:
        self.leader.write(Query("DELETE FROM receipts WHERE sender = ? AND highest < ?", (sender, below)))

    async def _load(self, senders: list[str]) -> Mapping[str, dict[int, bytes]]:
        await self.leader.writer.next_commit()  # this very leader may have applied it, over an earlier link
        found = await self.leader.read(
            *(Query("SELECT replies FROM receipts WHERE sender = ?", (sender,)) for sender in senders)
        )
        return {
            sender: {n: reply for (text,) in rows for n, reply in msgpack.decode(b64decode(text)).items()}
            for sender, rows in zip(senders, found, strict=True)
        }
