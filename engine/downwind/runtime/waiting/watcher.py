"""A Watcher ends the waits of one kind. Plugins add them under the entry point `downwind.watchers`."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Protocol, TypeVar

from downwind.core.outcomes import Outcome, Wake
from downwind.runtime.clock import Clock
from downwind.telemetry.metrics import Metrics

T = TypeVar("T")

Waiter = Hashable
"""Stands for one deferred task instance."""


class WatchHost(Protocol):
    """What the engine offers its watchers. Call it only on the event loop."""

    clock: Clock
    metrics: Metrics

    def end(self, waiter: Waiter, ending: Wake | Outcome) -> None:
        """Wake the task with an encoded event, or end its try. `unwatch` follows."""

    def probe(self, waiter: Waiter, method: str, text: str = "") -> asyncio.Future[Outcome | None]:
        """Call `method(context, text)` on the waiting operator, wherever its code is, with no slot or commit.

        It returns text, which comes back as `Succeeded.result`. None means that the wait ended first.
        While the DAG has no code, the call waits for it.
        """

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task that is cancelled when the engine stops."""

    async def in_thread(self, function: Callable[[], T]) -> T:
        """Run blocking code. The caller bounds how many calls it makes at once."""


class Watcher:
    """One is made for each engine, in its process, when it is first needed. It stores nothing: after a
    restart it is told of every wait again. Its plain methods must return at once."""

    def __init__(self, host: WatchHost) -> None:
        self.host = host

    def watch(self, waiter: Waiter, subject: str) -> None:
        """The wait is committed. Its condition may hold already."""

    def unwatch(self, waiter: Waiter, subject: str) -> None:
        """The wait is over, for whatever reason, perhaps before it was ever watched."""

    def describe(self, subject: str) -> str:
        """Plain words that follow "waiting for"."""
        return subject

    async def answer(self, request: str) -> str:
        """Serve an `AskWatcher` command, by which running tasks share what the watcher owns."""
        raise NotImplementedError

    async def aclose(self) -> None:
        """The engine is stopping, and has cancelled what was spawned."""
