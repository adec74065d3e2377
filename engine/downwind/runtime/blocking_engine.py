"""An Engine with a loop and a thread of its own."""

import asyncio
import atexit
import os
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any, Self

from downwind.core.errors import InvalidInput
from downwind.loading.collect import DagInput
from downwind.runtime.blocking import Blocking
from downwind.runtime.engine import Engine
from downwind.store.protocol import Store


class BlockingEngine(Blocking):
    """An `Engine` for a plain `with` block: the same arguments and methods, without `await`."""

    def __init__(
        self, store: str | os.PathLike[str] | Store, dags: DagInput | Iterable[DagInput] = (), **options: Any
    ) -> None:
        super().__init__(Engine(store, dags, **options), None)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        if self._loop and self._loop.is_running():
            raise InvalidInput("This BlockingEngine is already running.")
        started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

        async def turn() -> None:
            started.set_result((asyncio.get_running_loop(), stop := asyncio.Event()))
            await stop.wait()

        # Not anyio's portal, which hangs the exit of a process that has it open, or that was forked so.
        thread = threading.Thread(target=lambda: asyncio.run(turn()), name="downwind-loop", daemon=True)
        with ExitStack() as cleanup:
            thread.start()
            (self._loop, stop), self._pid = started.result(), os.getpid()
            cleanup.callback(thread.join)
            cleanup.callback(self._loop.call_soon_threadsafe, stop.set)
            self._run(self._target.__aenter__)
            cleanup.callback(self._run, self._target.__aexit__)
            self._cleanup = cleanup.pop_all()
        atexit.register(self.__exit__)  # a WSGI module has no block to leave
        return self

    def __exit__(self, *_: object) -> None:
        atexit.unregister(self.__exit__)
        if self._pid == os.getpid():
            self._cleanup.close()
