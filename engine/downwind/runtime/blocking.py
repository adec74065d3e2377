"""The engine's API for code that has no event loop: scripts, threads and WSGI views."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import wraps
from inspect import isawaitable
from typing import Any, Self

from downwind.core.errors import EngineStopped, InvalidInput
from downwind.runtime.client import RunHandle
from downwind.runtime.scheduling.calls import BackfillHandle


class Blocking:
    """The methods of an engine, a handle or a stream, without `await`, for any thread but the loop's."""

    def __init__(self, target: Any, loop: asyncio.AbstractEventLoop | None) -> None:
        self._target, self._loop, self._pid = target, loop, os.getpid()

    def __repr__(self) -> str:
        return f"<Blocking {self._target!r}>"

    def __dir__(self) -> list[str]:
        return dir(self._target)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._target, name)
        if not callable(found):
            return found

        @wraps(found)
        def call(*args: Any, **kwargs: Any) -> Any:
            return self._wrap(self._run(lambda: found(*args, **kwargs)))

        return call

    def _wrap(self, value: Any) -> Any:
        if hasattr(type(value), "__anext__"):
            return _BlockingStream(value, self._loop)
        return Blocking(value, self._loop) if isinstance(value, RunHandle | BackfillHandle) else value

    def _run(self, function: Callable[[], Awaitable[Any] | Any]) -> Any:
        if self._loop is None or not self._loop.is_running():
            raise EngineStopped("The engine is not running. Use it inside its `with` block.")
        if self._pid != os.getpid():
            raise EngineStopped(
                "The engine was started before this process was forked. Start it after the fork."
            )
        if asyncio._get_running_loop() is self._loop:
            raise InvalidInput("This call would block the engine's own loop. Await the method instead.")

        async def on_loop() -> Any:
            value = function()
            return await value if isawaitable(value) else value

        future = asyncio.run_coroutine_threadsafe(on_loop(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after a Ctrl-C


class _BlockingStream(Blocking):
    def __enter__(self) -> Self:
        self._run(self._target.__aenter__)
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(EngineStopped):
            self._run(lambda: self._target.__aexit__(*exception))

    def __iter__(self) -> Iterator[Any]:
        while (item := self._run(lambda: anext(self._target, None))) is not None:
            yield item
