"""What the watchers that poll have in common. Waiters with equal keys share one poll."""

import asyncio
from collections.abc import Hashable, Iterable
from itertools import islice
from typing import Any, ClassVar, Generic, TypeVar

from downwind.plugin import Cadence, Spreader, Timers, Waiter, Watcher, WatchHost

K = TypeVar("K", bound=Hashable)
D = TypeVar("D")

_GATHER_SECONDS = 0.02
"""Waits that begin together are checked together."""
_NEWCOMER_SECONDS = 1.0
"""The longest that a newcomer to a poll goes without its first check."""
_STARTS_AT_ONCE = 32
_SLOW_SECONDS = 0.05


class Poll(Generic[K, D]):
    __slots__ = ("began", "cadence", "due", "hurried", "key", "last", "not_before", "task", "waiters")

    def __init__(self, key: K, cadence: Cadence) -> None:
        self.key, self.cadence = key, cadence
        self.waiters: dict[Waiter, D] = {}
        self.due = self.began = self.last = 0.0
        self.not_before = 0.0
        """As a server may ask."""
        self.hurried: float | None = None
        """A time for the next check that was asked for while this one ran."""
        self.task: asyncio.Task[None] | None = None


class PollingWatcher(Watcher, Generic[K, D]):
    """Subclasses `join` each waiter to a poll, with a detail of its own, and write `check`."""

    name: ClassVar[str]

    def __init__(self, host: WatchHost) -> None:
        super().__init__(host)
        self.poll_of: dict[Waiter, Poll[K, D]] = {}
        self._polls: dict[tuple[K, Cadence], Poll[K, D]] = {}
        self._timers: Timers[Poll[K, D]] = Timers()
        self._spreader = Spreader()
        self._alarm: Any = None
        self._alarm_at = 0.0
        self._closed = False

    async def check(self, poll: Poll[K, D], waiters: dict[Waiter, D]) -> None:
        """Look once, for those who were waiting when the look began."""
        raise NotImplementedError

    def retire(self, poll: Poll[K, D]) -> None:
        """Its last waiter has left."""

    def join(self, waiter: Waiter, key: K, cadence: Cadence, detail: D) -> None:
        poll = self._polls.get((key, cadence))
        if poll is None:
            poll = self._polls[key, cadence] = Poll(key, cadence)
        poll.waiters[waiter], self.poll_of[waiter] = detail, poll
        poll.began = now = self.host.clock.now()
        self.hurry(poll, max(now + _GATHER_SECONDS, poll.last + min(cadence.interval, _NEWCOMER_SECONDS)))

    def unwatch(self, waiter: Waiter, subject: str) -> None:
        if poll := self.poll_of.pop(waiter, None):
            del poll.waiters[waiter]
            if not poll.waiters:
                del self._polls[poll.key, poll.cadence]
                if poll.due:
                    self._timers.cancel(poll)
                if poll.task:
                    poll.task.cancel()
                self.retire(poll)

    def hurry(self, poll: Poll[K, D], by: float) -> None:
        """Check no later than this."""
        by = max(by, poll.not_before)
        if poll.task:
            poll.hurried = min(by, poll.hurried or by)
        elif poll.waiters and (not poll.due or by < poll.due):
            self._timers.set(poll, by)
            self._set_alarm(by)

    async def aclose(self) -> None:
        self._closed = True
        if self._alarm:
            self._alarm.cancel()

    def _set_alarm(self, when: float) -> None:
        if not self._closed and (self._alarm is None or when < self._alarm_at):
            if self._alarm:
                self._alarm.cancel()
            self._alarm, self._alarm_at = self.host.clock.call_at(when, self._ring), when

    def _ring(self) -> None:
        self._alarm, now = None, self.host.clock.now()
        for _ in range(_STARTS_AT_ONCE):
            if (poll := self._timers.pop_due(now)) is None:
                break
            poll.task = self.host.spawn(self._run(poll, now))
        if (due := self._timers.next_due()) is not None:
            self._set_alarm(due)

    async def _run(self, poll: Poll[K, D], now: float) -> None:
        pause = poll.cadence.pause(now - poll.began)
        if not poll.last:
            pause += self._spreader.delay(now, pause)
        poll.last = now
        self.host.metrics.polls[self.name] += 1
        try:
            await self.check(poll, poll.waiters.copy())
        finally:
            due = min(now + max(pause, _GATHER_SECONDS), poll.hurried or now + pause + _GATHER_SECONDS)
            poll.task = poll.hurried = None
            self.hurry(poll, due)


async def paced(probes: Iterable[asyncio.Future[Any]]) -> None:
    """Start probes a few at a time, without waiting for those that are slow."""
    remaining = iter(probes)
    while started := list(islice(remaining, _STARTS_AT_ONCE)):
        if len(started) == _STARTS_AT_ONCE:
            await asyncio.wait(started, timeout=_SLOW_SECONDS)
