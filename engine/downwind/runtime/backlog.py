"""Bounds the unfinished runs, all of which are in memory: those with work to do, and those that wait."""

import asyncio
from collections import OrderedDict
from itertools import islice
from typing import TYPE_CHECKING

from downwind.core.errors import BacklogFull, EngineStopped
from downwind.core.states import DEFERRED, RunState
from downwind.runtime.clock import nap
from downwind.runtime.service import Batch, Service

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

_MAX_WAITING = 50_000
_QUEUED, _RUNNING = RunState.QUEUED, RunState.RUNNING


class Backlog(Service):
    def __init__(self, leader: "Leader") -> None:
        super().__init__(leader)
        self.limit, self._unfinished_limit = leader.options.max_backlog, leader.options.max_unfinished_runs
        self._runs, self._tasks = leader.machine.journal.run_counts, leader.machine.journal.task_counts
        self._waiting: OrderedDict[asyncio.Event, None] = OrderedDict()

    @property
    def size(self) -> int:
        """Unfinished runs, less one for each task that is only waiting."""
        return max(self._runs[_QUEUED] + self._runs[_RUNNING] - self._tasks[DEFERRED], 0)

    def is_full(self) -> bool:
        return self._free_places() <= 0

    def why_full(self) -> str:
        if self.size >= self.limit:
            return (
                f"The backlog is full: {self.size:,} runs have work to do, and max_backlog is {self.limit:,}."
            )
        return f"The backlog is full: max_unfinished_runs is {self._unfinished_limit:,}."

    async def room(self) -> None:
        """Wait, first come first served, until a run may be created. Create it before the next await."""
        leader = self.leader
        deadline = leader.clock.now() + leader.options.backlog_wait_seconds
        may_wait, woken = len(self._waiting) < _MAX_WAITING, asyncio.Event()
        self._waiting[woken] = None
        try:
            while self.is_full() and may_wait and leader.clock.now() < deadline and not leader.stopped:
                await nap(leader.clock, deadline, woken)
        finally:
            del self._waiting[woken]
            leader.writer.nudge()  # it may be leaving room that it was woken for
        if leader.stopped:
            raise EngineStopped(*leader.stopped.args)
        if self.is_full():
            leader.metrics.errors["backlog_full"] += 1
            raise BacklogFull(f"{self.why_full()} No run was created. Try again later, or raise that limit.")

    def committed(self, batch: Batch) -> None:
        if self._waiting:
            for woken in islice(self._waiting, max(self._free_places(), 0)):
                woken.set()

    async def stop(self) -> None:
        for woken in self._waiting:
            woken.set()

    def _free_places(self) -> int:
        unfinished = self._runs[_QUEUED] + self._runs[_RUNNING]
        return min(self.limit + self._tasks[DEFERRED], self._unfinished_limit) - unfinished
