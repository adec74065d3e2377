"""Makes `asyncio.sleep` in task code follow the virtual clock.

The loop's own clock is left alone. Were it to jump, every timeout around real I/O would fire.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from downwind.authoring.scope import running
from downwind.runtime.attempt import Attempt
from downwind.testing.clock import VirtualClock

_END_OF_SLEEP = asyncio.futures._set_result_unless_cancelled  # type: ignore[attr-defined]


class Sleeps:
    def __init__(self, clock: VirtualClock, is_ours: Callable[[asyncio.Task[Any]], bool]) -> None:
        self._clock, self._is_ours = clock, is_ours
        self._sleepers: dict[asyncio.Future[None], asyncio.Task[Any]] = {}

    def sleepers(self) -> set[asyncio.Task[Any]]:
        return {task for sleep, task in self._sleepers.items() if not sleep.done()}

    @contextmanager
    def installed(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        call_later, is_installed = loop.call_later, True

        def intercept(delay: float, callback: Callable[..., object], *args: Any, **options: Any) -> Any:
            if is_installed and callback is _END_OF_SLEEP and (task := self._owner()):
                self._add(task, delay, *args)
                return call_later(delay, _wake, *args)
            return call_later(delay, callback, *args, **options)

        loop.call_later = intercept  # type: ignore[method-assign, assignment]
        try:
            yield
        finally:
            is_installed = False
            if loop.call_later is intercept:
                loop.call_later = call_later  # type: ignore[method-assign]

    def _owner(self) -> asyncio.Task[Any] | None:
        """The engine's task on whose behalf the current one runs."""
        context, current = running.get(), asyncio.current_task()
        if context is not None and isinstance(context.channel, Attempt) and context.channel.task:
            return context.channel.task
        return current if current and self._is_ours(current) else None

    def _add(self, task: asyncio.Task[Any], delay: float, sleep: asyncio.Future[None], result: Any) -> None:
        alarm = self._clock.call_at(self._clock.now() + delay, lambda: _wake(sleep, result))
        self._sleepers[sleep] = task

        def forget(_: object) -> None:
            alarm.cancel()
            del self._sleepers[sleep]

        sleep.add_done_callback(forget)


def _wake(sleep: asyncio.Future[None], result: Any) -> None:
    if not sleep.done():
        sleep.set_result(result)
