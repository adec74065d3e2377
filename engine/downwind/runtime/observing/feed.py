"""The stream of committed changes of state. The engine never waits for a reader."""

import asyncio
import secrets
import time
from collections import deque
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Literal, Self

import anyio
from msgspec import Struct

from downwind.authoring.dag import DAG
from downwind.core.errors import DownwindError, EngineStopped, InvalidInput
from downwind.core.states import REMOVED, RUN_FINISHED
from downwind.runtime.client import Client, dag_id_of
from downwind.runtime.command import Question
from downwind.runtime.service import Batch, Service
from downwind.runtime.times import utc

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

_PAGE = 1000
_ABANDONED_SECONDS = 3600
_LEAVING_SECONDS = 1.0


class StateChange(Struct, frozen=True, gc=False):
    """A committed change of a run's or a task's state."""

    kind: Literal["run", "task", "gap"]
    """A gap stands for changes that were missed: the reader fell behind, or the leader changed."""
    at: datetime
    dag_id: str = ""
    run_id: str = ""
    state: str = ""
    task_id: str = ""
    map_index: int = -1
    try_number: int = 0


class Interest(Struct, frozen=True):
    name: str
    dag_id: str | None = None
    run_id: str | None = None
    tasks: bool = True
    buffer: int = 10_000


class _Subscription:
    def __init__(self, interest: Interest) -> None:
        self.interest = interest
        self.unread: deque[StateChange] = deque(maxlen=interest.buffer)
        self.position = 0
        """How many changes came before those that are unread."""
        self.arrived = asyncio.Event()
        self.readers = 0
        self.last_read = time.monotonic()

    def add(self, changes: list[StateChange]) -> None:
        self.position += max(len(self.unread) + len(changes) - self.interest.buffer, 0)
        self.unread += changes
        self.arrived.set()


class Feed(Service):
    def __init__(self, leader: "Leader") -> None:
        super().__init__(leader)
        self.subscriptions: dict[str, _Subscription] = {}

    def committed(self, batch: Batch) -> None:
        if not self.subscriptions or not (batch.run_states or batch.instance_rows):
            return
        every = _changes_in(batch, self.now())
        by_run: dict[str | None, list[StateChange]] = {None: every}
        for change in every:
            by_run.setdefault(change.run_id, []).append(change)
        abandoned_before = time.monotonic() - _ABANDONED_SECONDS
        for name, subscription in list(self.subscriptions.items()):
            interest = subscription.interest
            if subscription.last_read < abandoned_before and not subscription.readers:
                del self.subscriptions[name]
            elif wanted := [
                change
                for change in by_run.get(interest.run_id, ())
                if interest.dag_id in (None, change.dag_id) and (interest.tasks or change.kind == "run")
            ]:
                subscription.add(wanted)

    async def stop(self) -> None:
        for subscription in self.subscriptions.values():
            subscription.arrived.set()

    def now(self) -> datetime:
        return utc(self.leader.clock.now())


def _changes_in(batch: Batch, at: datetime) -> list[StateChange]:
    """A run starts before its tasks, and ends after them."""
    changes = batch.changes
    runs = [
        StateChange("run", at, run.info.dag_id, run.info.run_id, state)
        for run, state in zip(changes.new_runs + changes.runs, batch.run_states, strict=True)
    ]
    tasks = [
        StateChange("task", at, each.run.info.dag_id, each.run.info.run_id, row[3], row[1], row[2], row[4])
        for each, row in zip(changes.instances, batch.instance_rows, strict=True)
        if row[3] != REMOVED
    ]
    ends = [change for change in runs if change.state in RUN_FINISHED]
    return [change for change in runs if change.state not in RUN_FINISHED] + tasks + ends


class Subscribe(Question[None]):
    interest: Interest

    async def apply(self, leader: "Leader") -> None:
        leader.feed.subscriptions.setdefault(self.interest.name, _Subscription(self.interest))


class Unsubscribe(Question[None]):
    name: str

    async def apply(self, leader: "Leader") -> None:
        leader.feed.subscriptions.pop(self.name, None)


class ReadChanges(Question[tuple[int, list[StateChange]]]):
    """Waits for changes. Gives them with the position to read from next."""

    interest: Interest
    position: int

    async def apply(self, leader: "Leader") -> tuple[int, list[StateChange]]:
        feed = leader.feed
        subscription = feed.subscriptions.get(self.interest.name)
        if subscription is None:
            await Subscribe(self.interest).apply(leader)
            return 0, [StateChange("gap", feed.now())]
        subscription.readers += 1
        try:
            while not subscription.unread:
                if leader.stopped:
                    raise EngineStopped(*leader.stopped.args)
                subscription.arrived.clear()
                await subscription.arrived.wait()
        finally:
            subscription.readers -= 1
            subscription.last_read = time.monotonic()
        gap = [] if subscription.position == self.position else [StateChange("gap", feed.now())]
        page = [subscription.unread.popleft() for _ in range(min(len(subscription.unread), _PAGE))]
        subscription.position += len(page)
        return subscription.position, gap + page


class StateStream:
    """An async iterator of StateChanges, inside an `async with` block. It ends when its engine stops."""

    def __init__(self, client: Client, interest: Interest) -> None:
        self._client, self._interest = client, interest
        self._page: deque[StateChange] = deque()
        self._position = 0
        self._is_open = False

    async def __aenter__(self) -> Self:
        await self._client.call(Subscribe(self._interest))
        self._is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        with suppress(DownwindError), anyio.move_on_after(_LEAVING_SECONDS, shield=True):
            await self._client.call(Unsubscribe(self._interest.name))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> StateChange:
        if not self._is_open:
            raise InvalidInput("Read the stream inside `async with engine.watch() as changes:`.")
        if not self._page:
            try:
                self._position, page = await self._client.call(ReadChanges(self._interest, self._position))
            except EngineStopped:
                raise StopAsyncIteration from None
            self._page += page
        return self._page.popleft()


class FeedCalls(Client):
    def watch(
        self,
        dag: str | DAG | None = None,
        run_id: str | None = None,
        *,
        tasks: bool = True,
        buffer: int = 10_000,
    ) -> StateStream:
        """The changes of state from now on. Past `buffer` unread ones, the oldest give way to a gap."""
        if type(buffer) is not int or not 1 <= buffer <= 1_000_000:
            raise InvalidInput(f"buffer must be a whole number from 1 to 1,000,000, not {buffer!r}.")
        dag_id = None if dag is None else dag_id_of(dag)
        return StateStream(self, Interest(secrets.token_hex(8), dag_id, run_id, tasks, buffer))
