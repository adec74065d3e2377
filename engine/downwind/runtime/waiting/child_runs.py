"""Starts a run on behalf of a task, exactly once however often the task is cut off."""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from downwind.core.errors import Conflict, InvalidInput
from downwind.core.names import check_name
from downwind.core.records import RunInfo
from downwind.core.states import RUN_FINISHED
from downwind.runtime.command import Command, Question
from downwind.runtime.commands import Clear, Trigger
from downwind.store.protocol import Query, Table, Upsert

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

_KEY = ("run_key", "task_id", "map_index", "generation", "ordinal")
_CHILD_RUNS = Table("child_runs", (*_KEY, "dag_id", "run_id", "retries_spent"), len(_KEY))
_STARTED = (
    "SELECT c.run_id, c.retries_spent, r.state FROM child_runs AS c "
    "JOIN runs AS r ON r.dag_id = c.dag_id AND r.run_id = c.run_id "
    f"WHERE {' AND '.join(f'c.{column} = ?' for column in _KEY)} AND c.dag_id = ?"
)


class Parent(Struct, frozen=True):
    run_key: int
    task_id: str
    map_index: int
    generation: int
    ordinal: int
    """How many runs this try has asked for before."""
    retries_spent: int


class StartChild(Command[RunInfo | None]):
    """The reply is None if the run exists and `if_exists` is "skip"."""

    parent: Parent
    trigger: Trigger
    dated_now: bool = False
    if_exists: Literal["fail", "reset", "skip"] = "fail"
    allowed_states: tuple[str, ...] = ("success",)
    fail_if_paused: bool = False

    async def apply(self, leader: "Leader") -> RunInfo | None:
        parent, trigger = self.parent, self.trigger
        check_name("The DAG id", trigger.dag_id, InvalidInput)
        key = (parent.run_key, parent.task_id, parent.map_index, parent.generation, parent.ordinal)
        await leader.writer.next_commit()  # an earlier try may have been stopped before its commit
        [started] = await leader.read(Query(_STARTED, (*key, trigger.dag_id)))
        for run_id, retries_spent, state in started:
            # A retry is for starting over, but only once the child has ended badly.
            ended_badly = state in RUN_FINISHED and state not in self.allowed_states
            if not ended_badly or retries_spent == parent.retries_spent:
                return await leader.runs.find(trigger.dag_id, run_id)
        if self.fail_if_paused and (dag := leader.machine.dags.get(trigger.dag_id)) and dag.paused:
            raise Conflict(f"DAG {trigger.dag_id!r} is paused. Unpause it, and clear this task.")
        child = await self._start(leader)
        if child:
            leader.write(Upsert(_CHILD_RUNS, [(*key, child.dag_id, child.run_id, parent.retries_spent)]))
        return child

    async def _start(self, leader: "Leader") -> RunInfo | None:
        trigger, now = self.trigger, leader.clock.now()
        existing = await self._existing(leader)
        if existing is None:
            if trigger.run_id is None and trigger.logical_date is None:
                trigger.run_id = leader.runs.new_run_id(now)
            if self.dated_now:
                trigger.logical_date = round(now, 6)  # as exact as the datetime that other tasks will see
            return await trigger.apply(leader)
        if self.if_exists == "fail":
            raise Conflict(
                f"DAG {trigger.dag_id!r} already has the run {existing.run_id!r}. Give another run id or "
                "date, or set reset_dag_run=True or skip_when_already_exists=True."
            )
        if self.if_exists == "skip":
            return None
        await Clear(existing.dag_id, existing.run_id).apply(leader)
        return existing

    async def _existing(self, leader: "Leader") -> RunInfo | None:
        """The run with the same id or else, as in Airflow, with the same logical date."""
        dag_id, run_id, date = self.trigger.dag_id, self.trigger.run_id, self.trigger.logical_date
        if run_id is not None:
            check_name("The run id", run_id, InvalidInput)
        elif date is not None:
            sql = (
                "SELECT run_id FROM runs WHERE dag_id = ? AND logical_date = ? ORDER BY run_key DESC LIMIT 1"
            )
            [found] = await leader.read(Query(sql, (dag_id, date)))
            run_id = found[0][0] if found else None
        return None if run_id is None else await leader.runs.find(dag_id, run_id)


class ChildRuns(Question[list[tuple[str, str]]]):
    """The DAG ids and run ids of the runs that a run's tasks have started."""

    dag_id: str
    run_id: str

    async def apply(self, leader: "Leader") -> list[tuple[str, str]]:
        sql = (
            "SELECT DISTINCT c.dag_id, c.run_id FROM runs AS r JOIN child_runs AS c ON c.run_key = r.run_key "
            "WHERE r.dag_id = ? AND r.run_id = ?"
        )
        [found] = await leader.read(Query(sql, (self.dag_id, self.run_id)))
        return found
