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
from downwind.runtime.leadership.marks import Mark

T = TypeVar("T")
_Result = tuple[Any, BaseException | None]

_JOIN_SECONDS = 0.05
"""For the idle threads, when some are stuck."""


class Threads:
    """Starts a thread whenever none is idle. The callers bound how many are busy."""

    def __init__(self, courtesy: Courtesy) -> None:
        self._loop = asyncio.get_running_loop()
        self._courtesy = courtesy
        self._calls: SimpleQueue[tuple[Callable[[], Any], contextvars.Context, _Uncancellable] | None]
        self._calls = SimpleQueue()
        self._results: deque[tuple[asyncio.Future[_Result], _Result]] = deque()
        self._delivery_due = False
        self._threads: list[threading.Thread] = []
        self.busy = 0

    async def run(
        self,
        function: Callable[[], T],
        on_cancel: Callable[[], None] | None = None,
        on_abandon: Callable[[], Mark | None] | None = None,
    ) -> T:
        """Call `function` in a thread. A thread cannot be killed, so a cancellation waits for it.

        A second one abandons the thread, which holds the mark of `on_abandon` until it returns.
        """
        if self.busy == len(self._threads):
            thread = threading.Thread(target=self._work, name=f"downwind-{self.busy}", daemon=True)
            thread.start()
            self._threads.append(thread)
        self.busy += 1
        done = _Uncancellable(on_cancel, on_abandon)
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
        for thread in self._threads:
            thread.join(_JOIN_SECONDS / len(self._threads) if self.busy else None)

    def _work(self) -> None:
        while call := self._calls.get():
            function, context, done = call
            try:
                self._results.append((done, (context.run(function), None)))
            except BaseException as error:
                self._results.append((done, (None, error)))
            done.has_returned = True
            if done.mark:
                done.mark.release()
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

    has_returned = False
    mark: Mark | None = None

    def __init__(
        self, on_cancel: Callable[[], None] | None, on_abandon: Callable[[], Mark | None] | None
    ) -> None:
        super().__init__()
        self._on_cancel, self._on_abandon = on_cancel, on_abandon
        self._cancel_was_asked = False

    def cancel(self, msg: Any = None) -> bool:
        # A second cancellation gives up on the thread, or nothing could ever shut the loop down.
        if self._cancel_was_asked:
            if self._on_abandon and not self.done():
                with suppress(OSError):
                    self.mark = self._on_abandon()
                if self.mark and self.has_returned:  # the thread may have looked just too early
                    self.mark.release()
            return super().cancel(msg)
        self._cancel_was_asked = True
        if self._on_cancel:
            self._on_cancel()
        return False
