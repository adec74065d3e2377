"""The engine reads time through one Clock, so that tests can replace it."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol


class Alarm(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def now(self) -> float:
        """A POSIX timestamp."""

    def call_at(self, when: float, callback: Callable[[], object]) -> Alarm:
        """Call back on the running loop at `when`, or earlier: the caller looks at the time again."""


class SystemClock:
    now = staticmethod(time.time)

    def call_at(self, when: float, callback: Callable[[], object]) -> Alarm:
        # The loop's clock ignores jumps of the wall clock and stands still while the machine sleeps.
        return asyncio.get_running_loop().call_later(min(when - time.time(), 1.0), callback)


async def nap(clock: Clock, until: float, woken: asyncio.Event) -> None:
    """Return when `woken` is next set, or at `until`, or earlier: the caller looks at the time again."""
    woken.clear()
    alarm = clock.call_at(until, woken.set)
    try:
        await woken.wait()
    finally:
        alarm.cancel()
