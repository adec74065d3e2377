"""Measures the loop's delay, and starts only as many tasks at a time as the host's loop can bear."""

import asyncio
import time
from typing import TYPE_CHECKING

from downwind.core.machine import STEP_BUDGET
from downwind.runtime.service import Service

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

BEAT_SECONDS = 0.05
_SLICE_SECONDS = 0.005
"""How long the bodies of one commit may hold a loop that is on time."""
_TOLERATED_DELAY_SECONDS = 0.02
_SMALLEST_SLICE_SECONDS = 0.0005
_OPENING_BUDGET = 64
"""For work whose cost is not known yet."""
_FEWEST_TIMED = 4


class Pacer(Service):
    def __init__(self, leader: "Leader") -> None:
        super().__init__(leader)
        self.loop_delay = 0.0
        """Smoothed over the last few beats."""
        self.beat_due = time.monotonic()
        self._loop = asyncio.get_running_loop()
        self._began = self._last_timed = 0.0
        self._set_budget(_OPENING_BUDGET)

    async def serve(self) -> None:
        while True:
            self.beat_due = time.monotonic() + BEAT_SECONDS
            await asyncio.sleep(BEAT_SECONDS)
            now = time.monotonic()
            delay = max(now - self.beat_due, 0.0)
            self.leader.metrics.loop_delay.observe((delay,))
            self.loop_delay += (delay - self.loop_delay) / 4
            if now - self._last_timed > 1:
                self._set_budget(_OPENING_BUDGET)

    def before_launch(self, count: int) -> bool:
        """Returns whether the batch is being timed. If so, call `after_launch` once its tasks exist."""
        if count < min(self.leader.machine.start_budget, _FEWEST_TIMED):
            return False
        self._loop.call_soon(self._begin)
        return True

    def after_launch(self, count: int) -> None:
        self._loop.call_soon(self._end, count)  # the loop runs each task's first step in between

    def _begin(self) -> None:
        self._began = time.monotonic()

    def _end(self, count: int) -> None:
        self._last_timed = time.monotonic()
        seconds_each = max(self._last_timed - self._began, 1e-6) / count
        lateness = max(self.loop_delay / _TOLERATED_DELAY_SECONDS, 1.0)
        affordable = max(_SLICE_SECONDS / lateness, _SMALLEST_SLICE_SECONDS) / seconds_each
        self._set_budget(min(int(affordable), 2 * self.leader.machine.start_budget, STEP_BUDGET))

    def _set_budget(self, budget: int) -> None:
        machine = self.leader.machine
        if machine.start_budget:  # at 0 it is winding down
            machine.start_budget = max(budget, 1)
