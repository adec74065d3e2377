"""A Service is a part of the leader that follows the commit loop."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from downwind.core.journal import Changes
from downwind.store.protocol import Row

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader


class Batch(Struct):
    """The changes of one commit. By the time that it is done the records may have moved on, so the
    rows and states here are what was committed."""

    changes: Changes
    instance_rows: list[Row]
    """One for each of `changes.instances`, as in `store.rows.INSTANCES`."""
    run_states: list[str]
    """One for each of `changes.new_runs + changes.runs`."""


class Service:
    def __init__(self, leader: "Leader") -> None:
        self.leader = leader

    async def start(self) -> None:
        """Load what it needs from the store. Runs are restored after every service has started."""

    async def serve(self) -> None:
        """Work in the background until cancelled."""

    def gathered(self, batch: Batch) -> None:
        """The batch is about to be committed. `leader.write` adds to the same commit."""

    def committed(self, batch: Batch) -> None:
        """The batch is durable, and may be acted on."""

    def in_flight(self) -> Iterable[asyncio.Task[Any]]:
        """Its tasks that are doing something in real time. Virtual time stands still for them."""
        return ()

    async def stop(self) -> None:
        """Release what it holds. The last commit has been made."""
