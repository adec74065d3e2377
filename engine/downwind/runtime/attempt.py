"""One job while it runs, and the back-channel that it uses."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from downwind.core.errors import TaskError
from downwind.core.jobs import Job
from downwind.core.lookups import Lookup
from downwind.core.outcomes import Failed, Outcome, Skipped
from downwind.core.plan import RETURN_KEY
from downwind.core.records import Instance, Run
from downwind.runtime.calls import TaskClient
from downwind.runtime.command import Command
from downwind.runtime.leadership.marks import Mark
from downwind.runtime.lookups import query_for
from downwind.runtime.observing.logs import TryLog, log_key
from downwind.runtime.settings import SetSetting
from downwind.runtime.xcoms import Items, Pinned, members_of

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

T = TypeVar("T")


class Attempt:
    """The `Channel` of a job. A callback's attempt has no instance to push for."""

    __slots__ = (
        "_borrows_thread",
        "_inner",
        "_leader",
        "_log",
        "_pinned",
        "_run",
        "_timeout_is_held",
        "begun",
        "instance",
        "job",
        "stopping",
        "task",
    )

    job: Job

    def __init__(self, leader: "Leader", run: Run, instance: Instance | None) -> None:
        self._leader = leader
        self._run = run
        self.instance = instance
        self.task: asyncio.Task[None] | None = None
        self.begun = self.stopping = self._timeout_is_held = self._borrows_thread = False
        self._pinned: Pinned | None = None
        self._inner: asyncio.Task[Any] | None = None
        self._log: TryLog | None = None

    @property
    def resources(self) -> Mapping[str, Any]:
        return self._leader.options.resources

    @property
    def engine(self) -> TaskClient:
        return TaskClient(self)

    async def call(self, command: Command[T]) -> T:
        return await self._leader.execute(command)

    def now(self) -> float:
        return self._leader.clock.now()

    def pull(self, task_id: str, key: str, map_index: int) -> str | None:
        instance = self._run.instance(task_id, map_index)
        return self._leader.xcoms.pull(instance, key, self._pinned) if instance else None

    def pull_mapped(self, task_id: str, key: str) -> list[tuple[int, str]]:
        head = self._run.instance(task_id)
        return self._leader.xcoms.pull_mapped(head, key, self._pinned) if head else []

    def size(self, task_id: str) -> int:
        return len(self._items(task_id))

    def item(self, task_id: str, index: int) -> str:
        items = self._items(task_id)
        item = items[index] if index < len(items) else None
        if type(item) is int:
            item = self.pull(task_id, RETURN_KEY, item)
        if not isinstance(item, str):
            raise TaskError(f"Task {task_id!r} no longer has an item {index}. Clear all of this mapped task.")
        return item

    def push(self, key: str, value: str) -> None:
        if self._on_loop():
            self._push(key, value)
        else:
            self._leader.launcher.loop.call_soon_threadsafe(self._push, key, value)

    async def prefetch(self, task_id: str, key: str) -> None:
        if head := self._run.instance(task_id):
            await self._prefetch(members_of(head) or [head], key)

    async def prefetch_inputs(self, reader: Instance) -> None:
        for task_id, key in reader.node.spec.inputs:
            head = self._run.instance(task_id)
            if head is None:
                continue
            if head.node.position in reader.node.sources and self._has_own_item(head, key):
                continue
            if not head.fan:
                await self._prefetch([head], key)
            elif reader.map_index < 0:
                await self._prefetch(members_of(head), key)
            elif member := self._run.instance(task_id, reader.map_index):
                # Each of N mapped readers fetching all N values would be quadratic. Nearly always it
                # wants the one at its own index, and any other is still there to pull.
                await self._prefetch([member], key)

    def look_up(self, lookup: Lookup) -> list[tuple[Any, ...]]:
        return self._leader.store.read_now(query_for(lookup))

    def variable(self, key: str) -> str | None:
        return self._leader.settings.get("variable", key)

    def connection(self, conn_id: str) -> str | None:
        return self._leader.settings.get("connection", conn_id)

    def set_variable(self, key: str, value: str | None) -> None:
        if self._on_loop():
            self._leader.settings.set("variable", key, value)  # committed no later than the task's end
        else:
            self.block_on(self._leader.execute(SetSetting("variable", key, value)))

    def awaiting_worker(self) -> None:
        if self.instance and not self.job.probe:
            self._timeout_is_held = self._leader.machine.hold_timeout(self.instance)

    def got_worker(self) -> None:
        if self.instance and self._timeout_is_held:
            self._timeout_is_held = False
            self._leader.machine.restart_timeout(self.instance, self.now())
            self._leader.writer.nudge()

    def log(self, text: str) -> None:
        (self._log or self._open_log()).write(text)

    def mask_secret(self, secret: str) -> None:
        (self._log or self._open_log()).secrets.add(secret)

    def mask(self, text: str) -> str:
        return self._leader.logs.mask(self._log.secrets.mask(text) if self._log else text)

    def finish(self, outcome: Outcome | None) -> Outcome | None:
        """End the job's log, and give its outcome with secrets masked."""
        if self._log:
            self._log.close()
        if type(outcome) is Failed:
            return replace(outcome, error=self.mask(outcome.error), traceback=self.mask(outcome.traceback))
        return Skipped(self.mask(outcome.reason)) if type(outcome) is Skipped else outcome

    def block_on(self, awaitable: Awaitable[T]) -> T:
        if self._on_loop():
            raise RuntimeError("This call would block the event loop. Await its async form instead.")
        result: Future[T] = Future()

        async def relay() -> None:
            self._inner = asyncio.current_task()
            if self.stopping and self._inner:
                self._inner.cancel()
            try:
                result.set_result(await awaitable)
            except BaseException as error:
                result.set_exception(error)
            finally:
                self._inner = None

        asyncio.run_coroutine_threadsafe(relay(), self._leader.launcher.loop)
        return result.result()

    def in_thread(self, function: Callable[[], T]) -> Any:
        route = self.instance and self.instance.route
        if route and route.spec.executor == "loop" and not self._borrows_thread:
            return self._in_borrowed_thread(function)
        return self._leader.threads.run(function, self._cancel_inner, self.mark)

    def mark(self) -> Mark | None:
        """While this is held, no later leader starts the next try."""
        return self._leader.leftovers.mark(self.instance) if self.instance else None

    async def _in_borrowed_thread(self, function: Callable[[], T]) -> T:
        """A body on the loop holds no thread's slot, so thousands with a blocking hook have to take turns."""
        async with self._leader.launcher.thread_loans:
            self._borrows_thread = True  # that thread may need another, and must not queue behind itself
            try:
                return await self._leader.threads.run(function, self._cancel_inner, self.mark)
            finally:
                self._borrows_thread = False

    def _open_log(self) -> TryLog:
        job, logs = self.job, self._leader.logs
        with logs.turn:
            self._log = self._log or TryLog(
                logs, log_key(job.run, job.task_id, job.map_index, job.try_number)
            )
        return self._log

    def _cancel_inner(self) -> None:
        if self._inner:
            self._inner.cancel()

    def _on_loop(self) -> bool:
        return threading.get_ident() == self._leader.launcher.loop_thread

    def _push(self, key: str, value: str) -> None:
        if self.instance:
            self._leader.machine.push(self.instance, key, value)
            self._leader.writer.nudge()

    def _has_own_item(self, source: Instance, key: str) -> bool:
        """Once a result is split, a member that is mapped over it has no need of the whole."""
        return key == RETURN_KEY and not source.fan and self._leader.xcoms.known_items(source) is not None

    def _items(self, task_id: str) -> Items:
        source = self._run.instance(task_id)
        return self._leader.xcoms.items(source, self._pinned) if source else []

    async def _prefetch(self, instances: list[Instance], key: str) -> None:
        if self._pinned is None:
            self._pinned = {}
        await self._leader.xcoms.prefetch(instances, key, self._pinned)
