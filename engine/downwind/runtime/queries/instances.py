"""Lists of task instances."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from downwind.authoring.dates import from_timestamp
from downwind.core.errors import InvalidInput, NotFound
from downwind.core.graph import Graph
from downwind.core.names import check_name
from downwind.core.states import FAILURES, FINISHED, NONE, REMOVED, TaskState
from downwind.runtime.command import StoreQuestion
from downwind.runtime.queries.grid import BY_URGENCY, Cell, read_cells
from downwind.runtime.queries.paging import Page, Paged, Where, check_choices, check_number, check_page
from downwind.runtime.queries.runs import check_dag_exists, find_run
from downwind.runtime.times import moment
from downwind.store import rows
from downwind.store.protocol import Query, Row
from downwind.store.sql import placeholders

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

T = TypeVar("T")

_COLUMNS = rows.columns(rows.INSTANCES)
_OF_TASK = f"{rows.select(rows.INSTANCES)} WHERE run_key = ? AND task_id = ?"
_RUN_COLUMNS = "runs.version, runs.dag_id, runs.run_id, runs.logical_date, runs.run_after"


class InstanceSummary(Struct, frozen=True):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    state: TaskState
    try_number: int
    max_tries: int
    started: datetime | None
    ended: datetime | None
    error: str | None
    retry_at: datetime | None
    logical_date: datetime | None
    run_after: datetime | None
    version: str
    display_name: str
    operator: str
    executor: str
    pool: str
    pool_slots: int
    priority: int
    label: str | None
    """What its `map_index_template` gave."""


class ListInstances(Paged[Page[InstanceSummary]]):
    """Those of one run come in the plan's order. Across runs, the newest run comes first, and instances
    that still wait for their upstreams are left out."""

    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    states: tuple[str, ...] = ()

    async def apply(self, leader: "Leader") -> Page[InstanceSummary]:
        check_page(self.limit, self.offset)
        check_choices("task state", self.states, [state.value for state in BY_URGENCY])
        if self.dag_id is not None and self.run_id is not None:
            return await self._of_run(leader, *await find_run(leader, self.dag_id, self.run_id))
        if NONE in self.states:
            raise InvalidInput("Instances in state 'none' can be listed for one run only. Name the run.")
        return await self._across_runs(leader)

    async def _of_run(self, leader: "Leader", run: Row, graph: Graph) -> Page[InstanceSummary]:
        task_ids = graph.task_ids if self.task_id is None else [graph.node(self.task_id).task_id]
        states = self.states or [state.value for state in BY_URGENCY]
        cells, unstored = (await read_cells(leader, [run[0]]))[run[0]], Cell()
        total, on_page, plain, of_mapped = 0, [], [], []
        for task_id in task_ids:
            cell = cells.get(task_id, unstored)
            count = sum(n for state, n in (cell.mapped or {cell.state: 1}).items() if state in states)
            first, stop = max(self.offset - total, 0), min(self.offset + self.limit - total, count)
            total += count
            if first < stop:
                on_page.append(task_id)
                if cell.mapped:
                    sql = (
                        f"{_OF_TASK} AND state IN ({placeholders(states)}) "
                        "ORDER BY map_index LIMIT ? OFFSET ?"
                    )
                    of_mapped.append(Query(sql, (run[0], task_id, *states, stop - first, first)))
                else:
                    plain.append(task_id)
        of_plain = Query(
            f"{rows.select(rows.INSTANCES)} WHERE run_key = ? AND "
            f"task_id IN ({placeholders(plain)}) AND map_index = -1 AND state <> '{REMOVED}'",
            (run[0], *plain),
        )
        found: dict[str, list[Row]] = {}
        for result in await leader.browse(of_plain, *of_mapped):
            for row in result:
                found.setdefault(row[1], []).append(row)
        listed = [
            row for task_id in on_page for row in found.get(task_id) or [rows.unstored_instance(task_id)]
        ]
        return Page([_summary(row, _about(run), graph) for row in listed], total)

    async def _across_runs(self, leader: "Leader") -> Page[InstanceSummary]:
        where, source = Where(), "runs CROSS JOIN task_instances"
        where.add("runs.run_key = task_instances.run_key")
        where.equals("runs.dag_id", "The DAG id", self.dag_id)
        where.equals("runs.run_id", "The run id", self.run_id)
        where.equals("task_id", "The task id", self.task_id)
        where.among("task_instances.state", "A state", self.states)
        where.add(f"task_instances.state NOT IN ('{NONE}', '{REMOVED}')")
        order = "runs.run_key DESC"
        # Each of these repeats the condition of a partial index, so that the database can use it.
        if self.states and FAILURES.issuperset(self.states):
            source, order = "task_instances CROSS JOIN runs", "task_instances.run_key DESC"
            where.add("task_instances.state IN ('failed', 'upstream_failed')")
        elif self.states and FINISHED.isdisjoint(self.states):
            where.add("runs.ended = 0")
        found, total = await where.read_page(
            leader, self, f"{_COLUMNS}, {_RUN_COLUMNS}", source, f"{order}, task_id, map_index"
        )
        if not total and self.dag_id is not None:
            check_dag_exists(leader, self.dag_id)
        split = len(rows.INSTANCES.columns)
        graphs = await leader.catalog.graphs({row[split] for row in found})
        return Page([_summary(row[:split], row[split:], graphs[row[split]]) for row in found], total)


class AboutInstance(StoreQuestion[T]):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1

    async def find(self, leader: "Leader") -> tuple[Row, Graph, Row]:
        """The committed rows of the run and the instance, and between them the run's graph."""
        check_name("The task id", self.task_id, InvalidInput)
        run, graph = await find_run(leader, self.dag_id, self.run_id)
        graph.node(self.task_id)
        return run, graph, await find_instance(leader, run[0], self.task_id, self.map_index)


class DescribeInstance(AboutInstance[InstanceSummary]):
    async def apply(self, leader: "Leader") -> InstanceSummary:
        run, graph, row = await self.find(leader)
        return _summary(row, _about(run), graph)


async def find_instance(leader: "Leader", run_key: int, task_id: str, map_index: int) -> Row:
    check_number("The map index", map_index, -1)
    [found] = await leader.browse(Query(f"{_OF_TASK} AND map_index = ?", (run_key, task_id, map_index)))
    if found and found[0][3] != REMOVED:
        return found[0]
    if map_index >= 0:
        raise NotFound(f"Task {task_id!r} has no instance at map index {map_index} in this run.")
    if found and (size := rows.stored_details(found[0][-1]).size):
        raise NotFound(f"Task {task_id!r} is mapped. Give a map index, from 0 to {size - 1}.")
    return rows.unstored_instance(task_id)


def _about(run: Row) -> Row:
    """As in `_RUN_COLUMNS`."""
    info = rows.run_info(run)
    return run[2], info.dag_id, info.run_id, info.logical_date, info.run_after


def _summary(row: Row, about_run: Sequence[Any], graph: Graph) -> InstanceSummary:
    version, dag_id, run_id, logical_date, run_after = about_run
    task_id, map_index, state, try_number, started, ended, _, details = rows.stored_instance(row)
    spec = graph.node(task_id).spec
    return InstanceSummary(
        dag_id,
        run_id,
        task_id,
        map_index,
        state,
        try_number,
        details.free_tries + spec.retries,
        moment(started),
        moment(ended),
        details.error or None,
        moment(details.retry_at) if state is TaskState.UP_FOR_RETRY else None,
        from_timestamp(logical_date),
        from_timestamp(run_after),
        version,
        spec.display_name or task_id,
        spec.operator,
        spec.executor,
        spec.pool,
        spec.pool_slots,
        spec.priority,
        details.label or None,
    )
