"""The engine's own threads.

Not the loop's default executor, which is the host's, nor a ThreadPoolExecutor, whose threads are
joined at exit: one hung task would keep the process from ever ending.
"""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from downwind.runtime.courtesy import Courtesy

T = TypeVar("T")
_Result = tuple[Any, BaseException | None]


class Threads:
    """Starts a thread whenever none is idle. The callers bound how many are busy."""

    def __init__(self, courtesy: Courtesy) -> None:
        self._loop = asyncio.get_running_loop()
        self._courtesy = courtesy
        self._calls: SimpleQueue[
            tuple[Callable[[], Any], contextvars.Context, asyncio.Future[_Result]] | None
        ]
        self._calls = SimpleQueue()
        self._results: deque[tuple[asyncio.Future[_Result], _Result]] = deque()
        self._delivery_due = False
        self._threads: list[threading.Thread] = []
        self.busy = 0

    async def run(self, function: Callable[[], T], on_cancel: Callable[[], None] | None = None) -> T:
        """Call `function` in a thread. A thread cannot be killed, so a cancellation waits for it."""
        if self.busy == len(self._threads):
            thread = threading.Thread(target=self._work, name=f"downwind-{self.busy}", daemon=True)
            thread.start()
            self._threads.append(thread)
        self.busy += 1
        done = _Uncancellable(on_cancel)
        self._calls.put((function, contextvars.copy_context(), done))
        with self._courtesy:
            value: T
            value, error = await done
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        """Let the threads end. Those that are still busy do so when they return."""
        for _ in self._threads:
            self._calls.put(None)
        if not self.busy:
            for thread in self._threads:
                thread.join()

    def _work(self) -> None:
        while call := self._calls.get():
            function, context, done = call
            try:
                self._results.append((done, (context.run(function), None)))
            except BaseException as error:
                self._results.append((done, (None, error)))
            del call, function, context, done
            if not self._delivery_due:  # one wake-up of the loop serves every result that has gathered
                self._delivery_due = True
                with suppress(RuntimeError):  # the loop closed while this thread was stuck
                    self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._delivery_due = False
        while self._results:
            done, result = self._results.popleft()
            self.busy -= 1
            if not done.done():
                done.set_result(result)


class _Uncancellable(asyncio.Future[_Result]):
    """A task that is cancelled while it awaits this gets its CancelledError once this is done."""

    def __init__(self, on_cancel: Callable[[], None] | None) -> None:
        super().__init__()
        self._on_cancel = on_cancel
        self._cancel_was_asked = False

    def cancel(self, msg: Any = None) -> bool:
        # A second cancellation gives up on the thread, or nothing could ever shut the loop down.
        if self._cancel_was_asked:
            return super().cancel(msg)
        self._cancel_was_asked = True
        if self._on_cancel:
            self._on_cancel()
        return False
