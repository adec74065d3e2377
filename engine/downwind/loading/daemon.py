"""Calls users' code that may never return."""

import asyncio
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class _Abandoned(BaseException):
    pass


class DaemonCall(Generic[T]):
    """A call in a daemon thread of its own, so that it holds up neither a pool nor the exit.

    Leaving the `with` block abandons it.
    """

    def __init__(self, function: Callable[[], T]) -> None:
        self._loop = asyncio.get_running_loop()
        self.result: asyncio.Future[T] = self._loop.create_future()
        self._returned = False
        self._thread = threading.Thread(target=self._work, args=(function,), name="downwind-dag", daemon=True)

    def __enter__(self) -> "DaemonCall[T]":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.result.cancel()
        if self._returned:
            return
        import ctypes

        if self._thread.is_alive():  # or its id may be another thread's by now
            # It takes effect at the thread's next bytecode, which ends a busy loop.
            ident, kind = ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(_Abandoned)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, kind)

    def stack(self) -> list[tuple[FrameType, int]]:
        """Where it is now, outermost first."""
        frame = sys._current_frames().get(self._thread.ident or 0)
        return list(traceback.walk_stack(frame))[::-1] if frame else []

    def _work(self, function: Callable[[], T]) -> None:
        with suppress(_Abandoned, RuntimeError):  # the loop may have closed meanwhile
            try:
                value, failure = function(), None
            except BaseException as error:
                value, failure = None, error if isinstance(error, Exception) else RuntimeError(repr(error))
            self._returned = True
            self._loop.call_soon_threadsafe(self._deliver, value, failure)

    def _deliver(self, value: Any, failure: Exception | None) -> None:
        if self.result.done():
            return
        if failure:
            self.result.set_exception(failure)
        else:
            self.result.set_result(value)
