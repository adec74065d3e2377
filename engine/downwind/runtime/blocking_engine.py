"""An Engine with a loop and a thread of its own."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, Self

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
        from anyio.from_thread import start_blocking_portal  # slow to import

        with ExitStack() as cleanup:
            portal = cleanup.enter_context(start_blocking_portal(name="downwind-loop"))
            cleanup.enter_context(portal.wrap_async_context_manager(self._target))
            self._loop = portal.call(asyncio.get_running_loop)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._cleanup.__exit__(*exception)
