"""Finds runs, in memory or in the store, and tells those who wait for them when they end."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from itertools import count
from typing import TYPE_CHECKING, Any

from downwind.core.errors import EngineStopped, NotFound
from downwind.core.flow import has_finished
from downwind.core.records import NO_DETAILS, Instance, Run, RunInfo
from downwind.core.states import RUN_FINISHED
from downwind.runtime.batched import Batched
from downwind.runtime.reports import Snapshot
from downwind.runtime.service import Batch, Service
from downwind.runtime.times import iso
from downwind.store import rows
from downwind.store.protocol import Query, Row
from downwind.store.sql import OF_RUN, RUN_BY_ID, among, padded

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

RunId = tuple[str, str]
"""A DAG id and a run id."""
Address = tuple[str, str, str, int]
"""A DAG id, a run id, a task id and a map index."""
_RUNS, _INSTANCES, _XCOMS = map(rows.select, (rows.RUNS, rows.INSTANCES, rows.XCOMS))


class Runs(Service):
    def __init__(self, leader: "Leader") -> None:
        super().__init__(leader)
        self.keys = count(1)
        self._stored = Batched(self._load_runs)
        self._snapshots = Batched(self._load_snapshots)
        self._turns: dict[RunId, tuple[asyncio.Lock, list[None]]] = {}
        self._waiters: dict[Run, list[asyncio.Future[Snapshot | None]]] = {}
        self._task_waiters: dict[Run, list[tuple[str, asyncio.Future[None]]]] = {}
        self._newly_waited_for: set[Run] = set()
        self._due: list[asyncio.Future[None]] = []
        self._second, self._second_text = 0, ""
        self._unique = count(secrets.randbits(40))

    async def start(self) -> None:
        tables = ("runs", "deleted_runs")
        found = await self.leader.read(*(Query(f"SELECT max(run_key) FROM {table}") for table in tables))
        self.keys = count(max(highest or 0 for [(highest,)] in found) + 1)

    async def stop(self) -> None:
        waiting: list[asyncio.Future[Any]] = [
            *(waiter for waiters in self._waiters.values() for waiter in waiters),
            *self._due,
            *(waiter for pairs in self._task_waiters.values() for _, waiter in pairs),
        ]
        for waiter in waiting:
            if not waiter.done():
                waiter.set_exception(
                    EngineStopped("The engine stopped first. The run goes on at its next start.")
                )

    def new_run_id(self, now: float) -> str:
        """An id that no run has, so that it need not be looked up."""
        if int(now) != self._second:
            self._second = int(now)
            self._second_text = iso(self._second)
        return f"manual__{self._second_text}_{next(self._unique):010x}"

    @asynccontextmanager
    async def turn(self, run_id: RunId) -> AsyncIterator[None]:
        """Hold this while deciding, on what the store says, to create or reopen a run."""
        lock, users = self._turns.setdefault(run_id, (asyncio.Lock(), []))
        users.append(None)
        try:
            async with lock:
                yield
        finally:
            users.pop()
            if not users:
                del self._turns[run_id]

    async def find(self, dag_id: str, run_id: str) -> RunInfo | None:
        if run := self.leader.machine.find_run(dag_id, run_id):
            return run.info
        row = await self._stored.get((dag_id, run_id))
        return rows.run_info(row) if row else None

    async def has_any(self, dag_id: str, run_ids: Collection[str]) -> bool:
        if any(self.leader.machine.find_run(dag_id, run_id) for run_id in run_ids):
            return True
        return any(await asyncio.gather(*[self._stored.get((dag_id, run_id)) for run_id in run_ids]))

    async def load(self, dag_id: str, run_id: str) -> Run:
        """The run in memory, brought back from the store if need be. Change it before the next await."""
        machine = self.leader.machine
        async with self.turn((dag_id, run_id)):
            if run := machine.find_run(dag_id, run_id):
                return run
            found, instances = await self.leader.read(
                Query(f"{_RUNS} WHERE {RUN_BY_ID}", (dag_id, run_id)),
                Query(f"{_INSTANCES} WHERE {OF_RUN}", (dag_id, run_id)),
            )
            if not found:
                raise no_such_run(dag_id, run_id)
            graph = await self.leader.catalog.graph_at(found[0][2])
            run = rows.stored_run(found[0], machine.dag(dag_id), graph)
            machine.restore_run(run, map(rows.stored_instance, instances))
            self.leader.leftovers.hold(run)
            self.leader.writer.nudge()
            return run

    async def snapshot(self, dag_id: str, run_id: str) -> Snapshot:
        """The run as it is committed now."""
        snapshot = await self._snapshots.get((dag_id, run_id))
        if snapshot is None:
            raise no_such_run(dag_id, run_id)
        return snapshot

    async def wait(self, dag_id: str, run_id: str) -> Snapshot:
        """The run once its end is committed and its callbacks have been made."""
        while True:
            run = self.leader.machine.find_run(dag_id, run_id)
            if run and not self._has_ended(run):
                waiter = self.leader.launcher.loop.create_future()
                waiters = self._waiters.setdefault(run, [])
                waiters.append(waiter)
                try:
                    snapshot: Snapshot | None = await waiter
                except asyncio.CancelledError:
                    waiters.remove(waiter)
                    raise
                if snapshot:
                    return snapshot
            snapshot = await self.snapshot(dag_id, run_id)
            if snapshot.run[1] in RUN_FINISHED:
                return snapshot

    async def wait_for_task(self, dag_id: str, run_id: str, task_id: str) -> None:
        """Return once the end of a task, with all of its members, is committed."""
        run = self.leader.machine.find_run(dag_id, run_id)
        if run is None or self._has_ended(run):
            return
        run.graph.node(task_id)
        waiter = self.leader.launcher.loop.create_future()
        waiters = self._task_waiters.setdefault(run, [])
        waiters.append((task_id, waiter))
        self._newly_waited_for.add(run)
        self.leader.writer.nudge()
        await waiter

    def gathered(self, batch: Batch) -> None:
        if self._task_waiters:
            touched = {instance.run for instance in batch.changes.instances}
            touched.update(self._newly_waited_for, batch.changes.runs)
            self._newly_waited_for.clear()
            for run in touched & self._task_waiters.keys():
                self._gather_task_waiters(run)

    def committed(self, batch: Batch) -> None:
        while self._due:
            task_waiter = self._due.pop()
            if not task_waiter.done():
                task_waiter.set_result(None)
        for run in batch.changes.closing:
            if self._has_ended(run) and run.dag.runs.get(run.info.run_id) is run:
                if waiters := self._waiters.pop(run, None):
                    snapshot = _snapshot_from_memory(run)
                    for waiter in waiters:
                        if not waiter.done():
                            waiter.set_result(snapshot)
                for _, task_waiter in self._task_waiters.pop(run, ()):  # they came during its last commit
                    if not task_waiter.done():
                        task_waiter.set_result(None)
                if not run.bodies:
                    self.leader.machine.evict(run)

    def _gather_task_waiters(self, run: Run) -> None:
        still_waiting = []
        for task_id, waiter in self._task_waiters.pop(run):
            head = run.instance(task_id)
            if head is None or has_finished(head) or run.state in RUN_FINISHED:
                self._due.append(waiter)
            elif not waiter.done():
                still_waiting.append((task_id, waiter))
        if still_waiting:
            self._task_waiters[run] = still_waiting

    def _has_ended(self, run: Run) -> bool:
        return (
            run.state in RUN_FINISHED
            and not run.callbacks
            and run.batch <= self.leader.writer.committed_batch
        )

    async def _load_runs(self, run_ids: list[RunId]) -> Mapping[RunId, Row]:
        wanted = _among_runs(run_ids)
        [found] = await self.leader.read(Query(f"{_RUNS} WHERE {wanted.sql}", wanted.parameters))
        return {(row[7], row[8]): row for row in found}

    async def _load_snapshots(self, run_ids: list[RunId]) -> Mapping[RunId, Snapshot]:
        wanted = _among_runs(run_ids)
        theirs = f"run_key IN (SELECT run_key FROM runs WHERE {wanted.sql})"
        found, instances, xcoms = await self.leader.read(
            Query(f"{_RUNS} WHERE {wanted.sql}", wanted.parameters),
            Query(f"{_INSTANCES} WHERE {theirs}", wanted.parameters),
            Query(f"{_XCOMS} WHERE {theirs}", wanted.parameters),
        )
        graphs = await self.leader.catalog.graphs({row[2] for row in found})
        by_key = {row[0]: Snapshot(row, graphs[row[2]].task_ids, [], []) for row in found}
        for row in instances:
            by_key[row[0]].instances.append(row)
        for row in xcoms:
            by_key[row[0]].xcoms.append(row)
        return {(snapshot.run[7], snapshot.run[8]): snapshot for snapshot in by_key.values()}


def _among_runs(run_ids: list[RunId]) -> Query:
    return among(("dag_id", "run_id"), padded(run_ids))


def _snapshot_from_memory(run: Run) -> Snapshot | None:
    """Saves a read, unless some of the run's XComs are only in the store."""
    instances = list(run.every_instance()) if run.graph.mapped else run.instances
    for instance in instances:
        if instance.details is not NO_DETAILS and instance.details.has_xcoms:
            return None
    return Snapshot(rows.run_row(run), run.graph.task_ids, rows.instance_rows(instances), [])


def address_of(instance: Instance) -> Address:
    return instance.run.info.dag_id, instance.run.info.run_id, instance.node.task_id, instance.map_index


def no_such_run(dag_id: str, run_id: str) -> NotFound:
    return NotFound(f"DAG {dag_id!r} has no run {run_id!r}.")
