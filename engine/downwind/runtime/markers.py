"""Carries a clear through ExternalTaskMarkers into other DAGs."""

import logging
from collections import deque
from typing import TYPE_CHECKING

from msgspec import Struct, json

from downwind.core import repair
from downwind.core.errors import NotFound
from downwind.core.outcomes import Failed, Succeeded
from downwind.core.records import Instance, Run
from downwind.store.protocol import Query

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader


class Marked(Struct, frozen=True):
    """What a marker's `marked_task` method gives, as JSON."""

    dag_id: str
    task_id: str
    logical_date: float
    depth: int
    """How many markers in a row a clear that starts here may pass through."""


async def follow_markers(leader: "Leader", cleared: list[Instance]) -> None:
    """Upstream runs are cleared first, so that no sensor passes on a success that is about to be undone."""
    seen = {(marker.run.info.key, marker.node.task_id, marker.map_index) for marker in _markers(cleared)}
    queue: deque[tuple[Instance, int | None]] = deque((marker, None) for marker in _markers(cleared))
    while queue:
        marker, depth_left = queue.popleft()
        try:
            marked = await _read(leader, marker)
            depth_left = marked.depth if depth_left is None else depth_left
            if depth_left < 1:
                raise NotFound("The first marker's recursion_depth is used up.")
            sql = "SELECT run_id FROM runs WHERE dag_id = ? AND logical_date = ?"
            [found] = await leader.read(Query(sql, (marked.dag_id, marked.logical_date)))
            for (run_id,) in found:
                run = await leader.runs.load(marked.dag_id, run_id)
                for further in _markers(_clear(leader, run, marked.task_id)):
                    if (key := (run.info.key, further.node.task_id, further.map_index)) not in seen:
                        seen.add(key)
                        queue.append((further, depth_left - 1))
        except NotFound as error:
            leader.log.task_event(logging.WARNING, "marker_not_followed", marker, error=str(error))


def _markers(instances: list[Instance]) -> list[Instance]:
    return [instance for instance in instances if instance.node.spec.is_marker]


async def _read(leader: "Leader", marker: Instance) -> Marked:
    """Its fields are templates, and it may never have run, so its code is asked."""
    if marker.node.task_id not in marker.run.dag.routes:
        raise NotFound("The marker's code is not loaded.")
    outcome = await leader.waits.probes.start(marker, "marked_task", "")
    if type(outcome) is not Succeeded:
        raise NotFound(outcome.error if type(outcome) is Failed else "The engine is stopping.")
    return json.decode(outcome.result, type=Marked)


def _clear(leader: "Leader", run: Run, task_id: str) -> list[Instance]:
    chosen = list(repair.select(run, repair.tasks_to_clear(run, [task_id], downstream=True, upstream=False)))
    repair.clear(leader.machine, run, chosen, leader.clock.now())
    return chosen
