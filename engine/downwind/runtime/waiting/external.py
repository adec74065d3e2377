"""Waits on the runs and tasks of other DAGs. The store is read only after a change that may end one."""

import asyncio
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, json

from downwind.core.errors import EngineStopped, NotFound, StoreError, suggest
from downwind.core.graph import Graph
from downwind.core.outcomes import Wake
from downwind.core.records import Run
from downwind.core.states import NONE, REMOVED
from downwind.runtime.command import Question
from downwind.runtime.service import Batch
from downwind.runtime.times import iso
from downwind.runtime.waiting.watcher import Waiter, Watcher
from downwind.store import codec, rows
from downwind.store.protocol import Query, Row
from downwind.store.sql import placeholders

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader
    from downwind.runtime.waiting.waits import Waits

EXTERNAL = "external"
_JUDGED_AT_ONCE = 100

Verdict = tuple[Literal["allowed", "failed", "skipped"], str]
"""Which list of states was met, and in words how."""


class ExternalTarget(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Some runs of a DAG, or some tasks in those runs, and the states that end a wait on them."""

    dag_id: str
    task_ids: tuple[str, ...] = ()
    group_id: str = ""

    run_id: str = ""
    dates: tuple[float, ...] = ()
    """The newest run with each of these logical dates."""
    latest_by: float | None = None
    interval: tuple[float, float] | None = None

    allowed: tuple[str, ...] = ("success",)
    failed: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.run_id:
            runs = f"run {self.run_id!r}"
        elif self.latest_by is not None:
            runs = f"the latest run at or before {iso(self.latest_by)}"
        elif self.interval:
            runs = f"every run from {iso(self.interval[0])} up to {iso(self.interval[1])}"
        else:
            more = f" and {len(self.dates) - 3} more" if len(self.dates) > 3 else ""
            runs = f"the run for {', '.join(map(iso, self.dates[:3]))}{more}"
        what = f"group {self.group_id!r}" if self.group_id else ", ".join(map(repr, self.task_ids))
        return (
            f"{what}{' in ' if what else ''}{runs} of DAG {self.dag_id!r} to be {' or '.join(self.allowed)}"
        )

    def as_subject(self) -> str:
        return json.encode(self).decode()


target_of = json.Decoder(ExternalTarget).decode


class _Interest(Struct, eq=False):
    target: ExternalTarget
    waiters: set[Waiter]

    @property
    def anchors(self) -> tuple[str | float | None, ...]:
        """The run id or dates that it is filed under; None for a range of dates."""
        return (self.target.run_id,) if self.target.run_id else self.target.dates or (None,)


class ExternalWatcher(Watcher):
    def __init__(self, host: "Waits") -> None:
        super().__init__(host)
        self._leader = host.leader
        self.by_dag: dict[str, dict[str | float | None, set[_Interest]]] = {}
        self._by_subject: dict[str, _Interest] = {}
        self._stale: dict[_Interest, None] = {}
        self._judging = False

    def watch(self, waiter: Waiter, subject: str) -> None:
        interest = self._by_subject.get(subject)
        if interest is None:
            interest = self._by_subject[subject] = _Interest(target_of(subject), set())
            anchored = self.by_dag.setdefault(interest.target.dag_id, {})
            for anchor in interest.anchors:
                anchored.setdefault(anchor, set()).add(interest)
        interest.waiters.add(waiter)
        self._judge_again(interest)

    def unwatch(self, waiter: Waiter, subject: str) -> None:
        interest = self._by_subject.get(subject)
        if interest is None:
            return
        interest.waiters.discard(waiter)
        if not interest.waiters:
            del self._by_subject[subject]
            anchored = self.by_dag[interest.target.dag_id]
            for anchor in set(interest.anchors):
                anchored[anchor].remove(interest)
                if not anchored[anchor]:
                    del anchored[anchor]
            if not anchored:
                del self.by_dag[interest.target.dag_id]

    def describe(self, subject: str) -> str:
        return str(target_of(subject))

    def committed(self, batch: Batch) -> None:
        changes, watched = batch.changes, self.by_dag
        changed: dict[Run, set[str]] = {}
        for instance in changes.instances:
            if instance.run.info.dag_id in watched:
                changed.setdefault(instance.run, set()).add(instance.node.task_id)
        for run in changes.new_runs + changes.runs:
            if run.info.dag_id in watched:
                changed.setdefault(run, set()).add("")
        by_range: dict[str, set[str]] = {}
        for run, task_ids in changed.items():
            anchored = watched[run.info.dag_id]
            self._touch(anchored.get(run.info.run_id), task_ids)
            if run.info.logical_date is not None:
                self._touch(anchored.get(run.info.logical_date), task_ids)
            by_range.setdefault(run.info.dag_id, set()).update(task_ids)
        for dag_id, task_ids in by_range.items():
            self._touch(watched[dag_id].get(None), task_ids)

    def dag_changed(self, dag_id: str) -> None:
        """Its schedule may owe fewer runs than it did."""
        self._touch(self.by_dag.get(dag_id, {}).get(None), {""})

    def _touch(self, interests: set[_Interest] | None, task_ids: set[str]) -> None:
        for interest in interests or ():
            target = interest.target
            if "" in task_ids or target.group_id or not task_ids.isdisjoint(target.task_ids):
                self._judge_again(interest)

    def _judge_again(self, interest: _Interest) -> None:
        self._stale[interest] = None
        if not self._judging and not self._leader.stopped:
            self._judging = True
            self.host.spawn(self._judge_stale())

    async def _judge_stale(self) -> None:
        try:
            while self._stale:
                stale, self._stale = iter(self._stale), {}
                while interests := list(islice(stale, _JUDGED_AT_ONCE)):
                    await self._judge(interests)
        finally:
            self._judging = False

    async def _judge(self, interests: list[_Interest]) -> None:
        # One that began to wait during the read, as after a clear, must not get what was true before.
        asked = [(interest, set(interest.waiters)) for interest in interests]
        try:
            verdicts = await _verdicts(self._leader, [interest.target for interest in interests])
        except EngineStopped:
            return
        except StoreError:
            await asyncio.sleep(1)
            self._stale.update(dict.fromkeys(interests))
            return
        for (interest, waiters), verdict in zip(asked, verdicts, strict=True):
            if verdict:
                wake = Wake(codec.encode(verdict))
                for waiter in waiters & interest.waiters:
                    self.host.end(waiter, wake)


async def _verdicts(leader: "Leader", targets: list[ExternalTarget]) -> list[Verdict | None]:
    owed = [_is_owed_a_run(leader, target) for target in targets]
    if any(target.interval or target.latest_by is not None for target in targets):
        await leader.writer.next_commit()  # of any run that the schedule no longer owes
    found = await leader.read(*(query for target in targets for query in _queries(target)))
    graphs = await leader.catalog.graphs({run[3] for runs in found[::2] for run in runs})
    return [
        _verdict(target, runs, list(_states(target, runs, instances, graphs)), more_to_come)
        for target, runs, instances, more_to_come in zip(targets, found[::2], found[1::2], owed, strict=True)
    ]


def _is_owed_a_run(leader: "Leader", target: ExternalTarget) -> bool:
    """Whether a run in the target's range is still to be created by the DAG's schedule."""
    record = leader.scheduling.dags.get(target.dag_id)
    if record is None or record.schedule is None or record.next is None or not leader.options.schedules:
        return False
    if target.latest_by is not None:
        return record.next.start <= target.latest_by and record.next.run_after <= leader.clock.now()
    return target.interval is not None and record.next.start < target.interval[1]


def _run_keys(target: ExternalTarget) -> Query:
    parameters: list[object] = [target.dag_id]
    ours = "SELECT run_key FROM runs WHERE dag_id = ? AND"
    if target.run_id:
        keys = f"{ours} run_id = ?"
        parameters.append(target.run_id)
    elif target.latest_by is not None:
        dated = f"{ours} logical_date <= ? ORDER BY logical_date DESC, run_key DESC LIMIT 1"
        undated = f"{ours} logical_date IS NULL AND run_after <= ? ORDER BY run_key DESC LIMIT 1"
        keys = f"coalesce(({dated}), ({undated}))"
        parameters += [target.latest_by, target.dag_id, target.latest_by]
    elif target.interval:
        keys = f"{ours} logical_date >= ? AND logical_date < ?"
        parameters += target.interval
    else:
        dates = placeholders(target.dates)
        keys = f"{ours.replace('run_key', 'max(run_key)')} logical_date IN ({dates}) GROUP BY logical_date"
        parameters += target.dates
    return Query(keys, parameters)


def watched_runs(target: ExternalTarget) -> Query:
    keys = _run_keys(target)
    sql = f"SELECT run_key, run_id, state, version, logical_date FROM runs WHERE run_key IN ({keys.sql})"
    return Query(sql, keys.parameters)


def _queries(target: ExternalTarget) -> tuple[Query, Query]:
    keys = _run_keys(target)
    tasks = "" if target.group_id else f"AND task_id IN ({placeholders(target.task_ids)})"
    return (
        watched_runs(target),
        Query(
            "SELECT run_key, task_id, state, count(*), max(CASE WHEN map_index < 0 THEN details ELSE '' END) "
            f"FROM task_instances WHERE run_key IN ({keys.sql}) {tasks} GROUP BY run_key, task_id, state",
            [*keys.parameters, *target.task_ids],
        ),
    )


def _states(
    target: ExternalTarget, runs: list[Row], instances: list[Row], graphs: dict[str, Graph]
) -> Iterator[tuple[str, str]]:
    """Each thing that is watched, in words, with its state."""
    by_task: dict[tuple[int, str], list[Row]] = {}
    for row in instances:
        by_task.setdefault(row[:2], []).append(row)
    for run_key, run_id, run_state, version, _ in runs:
        where = f"run {run_id!r} of DAG {target.dag_id!r}"
        if not target.task_ids and not target.group_id:
            yield where, run_state
            continue
        graph = graphs[version]
        in_group = graph.expand_groups([target.group_id]) if _has_group(graph, target.group_id) else ()
        for task_id in target.task_ids or sorted(in_group) or [target.group_id]:
            for state in _task_states(by_task.get((run_key, task_id), [])):
                yield f"task {task_id!r} in {where}", state


def _task_states(counted: list[Row]) -> list[str]:
    """An instance with no row yet, as in a large expansion that is under way, is in state `none`."""
    present = [row for row in counted if row[2] != REMOVED]
    size = max((rows.stored_details(row[4]).size or 0 for row in counted if row[2] == REMOVED), default=0)
    return [row[2] for row in present] + [NONE] * (sum(row[3] for row in present) < max(size, 1))


def _verdict(
    target: ExternalTarget, runs: list[Row], states: list[tuple[str, str]], more_to_come: bool
) -> Verdict | None:
    if more_to_come and target.latest_by is not None:
        return None
    for what, state in states:
        if state in target.failed:
            return "failed", f"The {what} is {state}."
    for what, state in states:
        if state in target.skipped:
            return "skipped", f"The {what} is {state}."
    if more_to_come or len(runs) < (len(set(target.dates)) or 1):
        return None
    return ("allowed", "") if all(state in target.allowed for _, state in states) else None


def _has_group(graph: Graph, group_id: str) -> bool:
    return any(group.group_id == group_id for group in graph.plan.groups)


class JudgeExternal(Question[Verdict | None]):
    target: ExternalTarget

    async def apply(self, leader: "Leader") -> Verdict | None:
        return (await _verdicts(leader, [self.target]))[0]


class CheckExternal(Question[None]):
    """Raises NotFound unless the target's DAG, tasks and group are defined."""

    target: ExternalTarget

    async def apply(self, leader: "Leader") -> None:
        target = self.target
        if target.dag_id not in leader.catalog.sources:
            await leader.folders.settle(target.dag_id)
        graph = leader.catalog.graph(target.dag_id)
        for task_id in target.task_ids:
            graph.node(task_id)
        if target.group_id and not _has_group(graph, target.group_id):
            hint = suggest(target.group_id, [group.group_id for group in graph.plan.groups])
            raise NotFound(f"DAG {target.dag_id!r} has no group {target.group_id!r}. {hint}")
