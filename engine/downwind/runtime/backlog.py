"""Bounds the number of unfinished runs, all of which are in memory."""

import asyncio
from collections import OrderedDict
from itertools import islice
from typing import TYPE_CHECKING

from downwind.core.errors import BacklogFull, EngineStopped
from downwind.core.states import RunState
from downwind.runtime.service import Batch, Service

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

_MAX_WAITING = 50_000
_QUEUED, _RUNNING = RunState.QUEUED, RunState.RUNNING


class Backlog(Service):
    def __init__(self, leader: "Leader") -> None:
        super().__init__(leader)
        self.limit = leader.options.max_backlog
        self._counts = leader.machine.journal.run_counts
        self._waiting: OrderedDict[asyncio.Event, None] = OrderedDict()

    @property
    def size(self) -> int:
        return self._counts[_QUEUED] + self._counts[_RUNNING]

    def is_full(self) -> bool:
        return self.size >= self.limit

    async def room(self) -> None:
        """Wait, first come first served, until a run may be created. Create it before the next await."""
        leader = self.leader
        deadline = leader.clock.now() + leader.options.backlog_wait_seconds
        may_wait, woken = len(self._waiting) < _MAX_WAITING, asyncio.Event()
        self._waiting[woken] = None
        try:
            while self.is_full() and may_wait and leader.clock.now() < deadline and not leader.stopped:
                woken.clear()
                alarm = leader.clock.call_at(deadline, woken.set)
                try:
                    await woken.wait()
                finally:
                    alarm.cancel()
        finally:
            del self._waiting[woken]
            leader.writer.nudge()  # it may be leaving room that it was woken for
        if leader.stopped:
            raise EngineStopped(*leader.stopped.args)
        if self.is_full():
            leader.metrics.errors["backlog_full"] += 1
            raise BacklogFull(
                f"There are {self.size:,} unfinished runs, and max_backlog is {self.limit:,}. No run was "
                "created. Try again later, or raise max_backlog."
            )

    def committed(self, batch: Batch) -> None:
        if self._waiting:
            for woken in islice(self._waiting, max(self.limit - self.size, 0)):
                woken.set()

    async def stop(self) -> None:
        for woken in self._waiting:
            woken.set()
