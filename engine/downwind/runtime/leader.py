"""The Leader runs a store: it owns the core, the commit loop and the services around them."""

import asyncio
import contextvars
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, TypeVar

import anyio

from downwind.core.errors import DownwindError, EngineStopped, StoreError
from downwind.core.machine import Machine
from downwind.loading.folder import DagFolder
from downwind.loading.source import DagSource
from downwind.runtime.catalog import Catalog
from downwind.runtime.command import Command
from downwind.runtime.courtesy import Courtesy
from downwind.runtime.folders import Folders
from downwind.runtime.launcher import Launcher
from downwind.runtime.logs import Logs
from downwind.runtime.monitor import Monitor
from downwind.runtime.options import Options
from downwind.runtime.recovery import recover
from downwind.runtime.runs import Runs
from downwind.runtime.service import Service
from downwind.runtime.settings import Settings
from downwind.runtime.threads import Threads
from downwind.runtime.waits import Waits
from downwind.runtime.writer import Writer
from downwind.runtime.xcoms import XComs
from downwind.store.protocol import Query, Row, Store, Write
from downwind.telemetry.log import EventLog
from downwind.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from downwind.runtime.tracing import Tracing

R = TypeVar("R")


class Leader:
    def __init__(self, store: Store, options: Options, metrics: Metrics, log: EventLog) -> None:
        self.store, self.options, self.metrics, self.log = store, options, metrics, log
        self.clock = options.clock
        self.machine = Machine(options.pools)
        self.courtesy = Courtesy()
        self.threads = Threads(self.courtesy)
        self.writer = Writer(self)

        self.settings = Settings(self)
        self.logs = Logs(self)
        self.catalog = Catalog(self)
        self.folders = Folders(self)
        self.xcoms = XComs(self)
        self.launcher = Launcher(self)
        self.waits = Waits(self)
        self.monitor = Monitor(self)
        self.runs = Runs(self)
        self.services: list[Service] = [
            self.settings,
            self.logs,
            self.catalog,
            self.folders,
            self.xcoms,
            self.launcher,
            self.waits,
            self.monitor,
            self.runs,  # last, because it lets go of finished runs
        ]
        self.tracing: Tracing | None = None
        if options.tracer_provider is not None:
            from downwind.runtime import tracing

            self.tracing = tracing.Tracing(self, options.tracer_provider)
            self.services.insert(0, self.tracing)  # a try's span is there before its body starts

        self.stopped: DownwindError | None = None
        """Why it takes no more commands."""
        self._stop_asked = asyncio.Event()
        self._main: asyncio.Task[None] | None = None

    async def start(self, sources: Sequence[DagSource | DagFolder]) -> None:
        ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        # A task of its own, in an empty context, so that nothing of the caller's reaches the bodies.
        self._main = asyncio.create_task(
            self._live(sources, ready), name="downwind", context=contextvars.Context()
        )
        try:
            await asyncio.shield(ready)
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        """Drain for a bounded time, hand back what is left, and release everything."""
        self._stop_asked.set()
        assert self._main is not None
        cancelled = None
        with anyio.CancelScope(shield=True):
            while not self._main.done():
                try:
                    await asyncio.wait([self._main])
                except asyncio.CancelledError as error:
                    cancelled = error
                    self.launcher.cut_drain_short()
        if cancelled:
            raise cancelled

    def is_being_torn_down(self) -> bool:
        """Whether the loop is cancelling all of its tasks, as `asyncio.run` does on its way out."""
        return bool(self._main and self._main.cancelling())

    async def execute(self, command: Command[R]) -> R:
        if self.stopped:
            raise type(self.stopped)(*self.stopped.args)
        if not command.changes_state:
            return await command.apply(self)
        if self.writer.failure:
            raise StoreError(f"{self.writer.failure} Nothing was changed.")
        reply = await command.apply(self)
        if self.stopped:
            raise EngineStopped("The engine stopped before this was committed.")
        await self.writer.next_commit()
        return reply

    def write(self, write: Write) -> None:
        """Add to the next commit."""
        self.writer.writes.append(write)
        self.writer.nudge()

    async def read(self, *queries: Query) -> list[list[Row]]:
        with self.courtesy:
            return await self.store.read(*queries)

    async def browse(self, *queries: Query) -> list[list[Row]]:
        """`read` for pages and listings, which must not hold up the engine's own reads."""
        with self.courtesy:
            return await self.store.browse(*queries)

    async def _live(self, sources: Sequence[DagSource | DagFolder], ready: asyncio.Future[None]) -> None:
        try:
            async with AsyncExitStack() as cleanup:
                await self._open(sources, cleanup)
                await self._serve(ready)
        except Exception as error:
            if not ready.done():
                ready.set_exception(error)
            elif not isinstance(error, StoreError):  # the writer has reported that already
                self.log.event(logging.CRITICAL, "engine_broke", error=repr(error))
                logging.getLogger("downwind").critical(
                    "The engine stopped on an internal error.", exc_info=error
                )

    async def _open(self, sources: Sequence[DagSource | DagFolder], cleanup: AsyncExitStack) -> None:
        cleanup.callback(self.courtesy.close)
        cleanup.callback(self.machine.close)
        await self.store.open()
        cleanup.push_async_callback(self.store.close)
        cleanup.callback(self.threads.close)
        for service in self.services:
            await service.start()
            cleanup.push_async_callback(service.stop)
        await self.folders.add(sources)
        await recover(self)

    async def _serve(self, ready: asyncio.Future[None]) -> None:
        # The writer is outside the task group, so that it goes on committing through the drain.
        writing = asyncio.create_task(self.writer.run(), name="downwind-writer")
        writing.add_done_callback(lambda _: self._stop_asked.set())
        try:
            await self.writer.next_commit()
            ready.set_result(None)
            async with anyio.create_task_group() as services:
                for service in self.services:
                    services.start_soon(service.serve)
                await self._stop_asked.wait()
                services.cancel_scope.cancel()
        finally:
            if writing.done():
                self.launcher.cut_drain_short()
            await self.launcher.drain()
            self.stopped = EngineStopped("The engine has stopped. Use it inside `async with Engine(...)`.")
            self.writer.stop()
            await writing
