"""What a wait on another DAG is for, and whether the store shows that it has come about."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, json

from downwind.core.graph import Graph
from downwind.core.states import NONE, REMOVED
from downwind.runtime.times import iso
from downwind.store import rows
from downwind.store.protocol import Query, Row
from downwind.store.sql import placeholders

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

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


async def judge_targets(leader: "Leader", targets: list[ExternalTarget]) -> list[Verdict | None]:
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
        in_group = graph.expand_groups([target.group_id]) if has_group(graph, target.group_id) else ()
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


def has_group(graph: Graph, group_id: str) -> bool:
    return any(group.group_id == group_id for group in graph.plan.groups)
