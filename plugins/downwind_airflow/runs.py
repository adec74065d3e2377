"""`dag_run` and `ti` as Airflow has them, and read-only look-ups of other runs and their tasks.

One that is looked up is the same class as the running one, over a context of its own.
"""

import getpass
import socket
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import downwind
from downwind import Context, NotFound, RunState, get_current_context
from downwind.plugin import Job, Lookup, RunInfo, Runs, as_list, settle
from downwind_airflow import active
from downwind_airflow.config import conf
from downwind_airflow.pulling import PullingInstance, look_up, names, timestamp
from downwind_airflow.served.states import DagRunType, TaskInstanceState


def _context_for(job: Job) -> Context:
    running = get_current_context()
    context = type(running)(running.dag, job, running.channel)
    if job.run.dag_id == running.dag.dag_id and running.dag.has_task(job.task_id):
        context.operator = running.dag.get_task(job.task_id)
    return context


class DagRun(downwind.DagRun):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        run = context.job.run
        self._context = context
        self.id, self.queued_at = run.key, context.moment(run.created)
        self.execution_date = self.logical_date
        is_renamed = active.reading.version == 2 and run.run_type == DagRunType.ASSET_TRIGGERED
        self.run_type = DagRunType.DATASET_TRIGGERED if is_renamed else DagRunType(run.run_type)
        self.external_trigger = self.run_type == DagRunType.MANUAL
        self.is_backfill = self.run_type == DagRunType.BACKFILL_JOB
        self.clear_number = context.job.generation

    @classmethod
    def where(cls, runs: Runs, limit: int | None = None) -> list["DagRun"]:
        """Newest first."""
        found = []
        for *info, start, end, state, started, ended in look_up(Lookup("runs", runs, limit=limit)):
            context = _context_for(Job(RunInfo(*info, None if start is None else (start, end)), started))  # type: ignore[call-arg]
            context["dag_run"] = run = cls(context)
            run.state = RunState(state)
            run.start_date, run.end_date = context.moment(started or None), context.moment(ended or None)
            found.append(run)
        return found

    @classmethod
    def find(
        cls,
        dag_id: str | Iterable[str] | None = None,
        run_id: str | Iterable[str] | None = None,
        execution_date: Any = None,
        state: str | None = None,
        external_trigger: bool | None = None,
        no_backfills: bool = False,
        run_type: str | None = None,
        session: Any = None,
        execution_start_date: datetime | None = None,
        execution_end_date: datetime | None = None,
        *,
        logical_date: Any = None,
        logical_start_date: datetime | None = None,
        logical_end_date: datetime | None = None,
    ) -> list["DagRun"]:
        """Oldest first."""
        runs = Runs(
            dag_ids=names(dag_id),
            run_ids=names(run_id),
            states=names(state),
            logical_dates=tuple(filter(None, map(timestamp, as_list(execution_date or logical_date)))),
            since=timestamp(execution_start_date or logical_start_date),
            until=timestamp(execution_end_date or logical_end_date),
        )
        return [
            run
            for run in reversed(cls.where(runs))
            if external_trigger in (None, run.external_trigger)
            and run_type in (None, run.run_type)
            and not (no_backfills and run.is_backfill)
        ]

    @property
    def dag(self) -> downwind.DAG:
        if self._context.dag.dag_id != self.dag_id:
            raise NotFound(f"The code of DAG {self.dag_id!r} is not at hand in a task of another DAG.")
        return self._context.dag

    def get_dag(self) -> downwind.DAG:
        return self.dag

    def get_state(self) -> RunState:
        return self.state

    def get_previous_dagrun(self, state: str | None = None, session: Any = None) -> "DagRun | None":
        date = self._context.job.run.logical_date
        runs = Runs(dag_ids=(self.dag_id,), states=names(state), until=date and date - 1e-6)
        return next((run for run in self.where(runs, limit=2) if run.id != self.id), None)

    def get_task_instances(self, state: Any = None, session: Any = None) -> list["TaskInstance"]:
        wanted = [state] if isinstance(state, str) else state
        return [ti for ti in self._instances(()) if not wanted or ti.state in wanted]

    task_instances = property(get_task_instances)

    def get_task_instance(
        self, task_id: str, session: Any = None, *, map_index: int = -1
    ) -> "TaskInstance | None":
        return next((ti for ti in self._instances((task_id,)) if ti.map_index == map_index), None)

    def _instances(self, task_ids: tuple[str, ...]) -> list["TaskInstance"]:
        job, dag = self._context.job, self._context.dag
        this_run = Runs(dag_ids=(self.dag_id,), run_ids=(self.run_id,))
        rows = [row[2:] for row in look_up(Lookup("instances", this_run, task_ids))]
        if dag.dag_id == self.dag_id:  # a task that nothing has happened to has no row
            idle = set(task_ids or dag.task_dict).intersection(dag.task_dict) - {row[0] for row in rows}
            rows += [(task_id, -1, "none", 0, 0.0, 0.0) for task_id in sorted(idle)]
        instances = []
        for task_id, index, state, tries, started, ended in rows:
            context = _context_for(
                Job(job.run, job.run_started, task_id, index, tries, 0, started, ended=ended)
            )
            context["dag_run"] = self
            context["ti"] = instance = TaskInstance(context)
            instance.state = None if state == "none" else TaskInstanceState(state)
            instance.max_tries = context.operator.retries if hasattr(context, "operator") else 0
            instances.append(instance)
        return instances


class TaskInstanceKey(NamedTuple):
    dag_id: str
    task_id: str
    run_id: str
    try_number: int = 1
    map_index: int = -1


def _of_task(name: str) -> Any:
    return property(lambda self: getattr(self.task, name))


class TaskInstance(PullingInstance):
    state: Any
    job_id = None
    test_mode = False
    operator = _of_task("operator_name")
    pool, pool_slots, queue = _of_task("pool"), _of_task("pool_slots"), _of_task("queue")
    priority_weight, executor_config = _of_task("priority_weight"), _of_task("executor_config")

    def __init__(
        self,
        task: Any,
        execution_date: datetime | None = None,
        run_id: str | None = None,
        map_index: int = -1,
    ) -> None:
        """The engine passes a context. A file passes a task, and says which run's instance of it."""
        if isinstance(task, Context):
            super().__init__(task)
            return
        runs = DagRun.find(task.dag_id, run_id, execution_date) if run_id or execution_date else []
        found = runs and runs[-1].get_task_instance(task.task_id, map_index=map_index)
        if not found:
            raise NotFound(f"Task {task.task_id!r} has no instance in a run of {run_id or execution_date}.")
        vars(self).update(vars(found))

    def __repr__(self) -> str:
        """Alerts are written with it."""
        index = f" map_index={self.map_index}" if self.map_index >= 0 else ""
        return f"<TaskInstance: {self.dag_id}.{self.task_id} {self.run_id}{index} [{self.state}]>"

    @property
    def task(self) -> downwind.BaseOperator:
        if not hasattr(self._context, "operator"):
            raise NotFound(f"The code of DAG {self.dag_id!r} is not at hand in a task of another DAG.")
        return self._context.operator

    @property
    def dag_run(self) -> DagRun:
        run: DagRun = self._context["dag_run"]
        return run

    @property
    def logical_date(self) -> datetime | None:
        return self.dag_run.logical_date

    execution_date = logical_date

    @property
    def queued_dttm(self) -> datetime | None:
        return self.start_date

    @property
    def task_display_name(self) -> str:
        return self.task.task_display_name or self.task_id

    @property
    def hostname(self) -> str:
        return socket.gethostname()

    @property
    def unixname(self) -> str:
        return getpass.getuser()

    @property
    def key(self) -> TaskInstanceKey:
        return TaskInstanceKey(self.dag_id, self.task_id, self.run_id, self.try_number, self.map_index)

    @property
    def log_url(self) -> str:
        index = {"index": self.map_index} if self.map_index >= 0 else {}
        query = urlencode({"run": self.run_id, "task": self.task_id, **index})
        return f"{conf.get('api', 'base_url').rstrip('/')}/#/dags/{quote(self.dag_id)}/grid?{query}"

    mark_success_url = log_url

    @property
    def log(self) -> Any:
        return self.task.log

    def get_dagrun(self, session: Any = None) -> DagRun:
        return self.dag_run

    def get_template_context(self, session: Any = None, **_: Any) -> Context:
        return self._context

    def is_eligible_to_retry(self) -> bool:
        return self.try_number <= self.max_tries

    def current_state(self, session: Any = None) -> Any:
        stored = self.dag_run.get_task_instance(self.task_id, map_index=self.map_index)
        return stored and stored.state

    def refresh_from_db(self, *_: Any, **__: Any) -> None:
        self.state = self.current_state()

    def get_previous_dagrun(self, state: str | None = None, session: Any = None) -> DagRun | None:
        return self.dag_run.get_previous_dagrun(state)

    def get_previous_ti(self, state: str | None = None, session: Any = None) -> "TaskInstance | None":
        run = self.get_previous_dagrun(state)
        return run.get_task_instance(self.task_id) if run else None

    def get_previous_execution_date(self, state: str | None = None, session: Any = None) -> datetime | None:
        previous = self.get_previous_ti(state)
        return previous.logical_date if previous else None

    def get_previous_start_date(self, state: str | None = None, session: Any = None) -> datetime | None:
        previous = self.get_previous_ti(state)
        return previous.start_date if previous else None

    previous_ti = property(get_previous_ti)
    previous_ti_success = property(lambda self: self.get_previous_ti(RunState.SUCCESS))
    previous_start_date_success = property(lambda self: self.get_previous_start_date(RunState.SUCCESS))
    previous_execution_date_success = property(
        lambda self: self.get_previous_execution_date(RunState.SUCCESS)
    )
    prev_attempted_tries = property(lambda self: self.try_number)
    next_try_number = property(lambda self: self.try_number + 1)

    @staticmethod
    def get_task_states(
        dag_id: str, map_index: int | None = None, task_ids: Any = None, run_ids: Any = None
    ) -> dict[str, dict[str, Any]]:
        """By run and task. A mapped instance is named like `load_2`."""
        return {
            run.run_id: {
                ti.task_id if ti.map_index < 0 else f"{ti.task_id}_{ti.map_index}": ti.state
                for ti in run._instances(names(task_ids))
                if map_index in (None, ti.map_index)
            }
            for run in DagRun.find(dag_id, run_ids)
        }

    def set_state(self, state: str, session: Any = None) -> bool:
        """Mark it as success, failed or skipped or, with None, clear it."""
        settle(self._set_state(state))
        self.state = state
        return True

    async def _set_state(self, state: str | None) -> None:
        run = await self._context.channel.engine.get_run(self.dag_id, self.run_id)
        indexes = None if self.map_index < 0 else [self.map_index]
        if state is None:
            await run.clear(self.task_id, downstream=False, map_indexes=indexes)
        else:
            await run.mark(self.task_id, str(state), map_indexes=indexes)
