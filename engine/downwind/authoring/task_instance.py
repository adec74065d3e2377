"""The `ti` and the `dag_run` of a running task."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import NAMESPACE_URL, uuid5

from downwind.authoring.lazy import pull_output
from downwind.core.errors import InvalidInput
from downwind.core.lookups import Lookup, Runs, XComRow
from downwind.core.names import check_name
from downwind.core.plan import RETURN_KEY
from downwind.core.states import RunState, TaskState
from downwind.store import codec

if TYPE_CHECKING:
    from downwind.authoring.context import Context
    from downwind.authoring.operator import BaseOperator

_STATE_FOR_CALLBACK = {
    "success": TaskState.SUCCESS,
    "failure": TaskState.FAILED,
    "retry": TaskState.UP_FOR_RETRY,
    "skipped": TaskState.SKIPPED,
}


class DagRun:
    """The run, as its tasks and callbacks see it."""

    def __init__(self, context: "Context") -> None:
        job, run = context.job, context.job.run
        self.dag_id, self.run_id, self.run_type = run.dag_id, run.run_id, run.run_type
        self.conf: dict[str, Any] = codec.decode(run.conf or "{}")
        self.logical_date = context.moment(run.logical_date)
        self.run_after = context.moment(run.run_after)
        self.data_interval_start, self.data_interval_end = map(context.moment, run.interval or (None, None))
        self.start_date = context.moment(job.run_started)
        has_ended = not job.task_id and job.callback in _STATE_FOR_CALLBACK
        self.end_date = context.moment(job.ended) if has_ended else None
        self.state = RunState(_STATE_FOR_CALLBACK[job.callback]) if has_ended else RunState.RUNNING

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} {self.run_id}>"


class TaskInstance:
    """One try of a task, as its own code and its callbacks see it: `ti`."""

    def __init__(self, context: "Context") -> None:
        job = context.job
        self._context = context
        self._pushed: dict[str, str] = {}
        self.dag_id, self.run_id = job.run.dag_id, job.run.run_id
        self.task_id, self.map_index = job.task_id, job.map_index
        self.try_number, self.max_tries = job.try_number, job.max_tries
        self.state = _STATE_FOR_CALLBACK.get(job.callback, TaskState.RUNNING)

    def __repr__(self) -> str:
        index = f"[{self.map_index}]" if self.map_index >= 0 else ""
        return f"<TaskInstance {self.dag_id}.{self.task_id}{index} {self.run_id}>"

    @property
    def task(self) -> "BaseOperator":
        return self._context.operator

    @property
    def start_date(self) -> datetime | None:
        return self._context.moment(self._context.job.started or None)

    @property
    def end_date(self) -> datetime | None:
        return self._context.moment(self._context.job.ended or None)

    @property
    def duration(self) -> float | None:
        job = self._context.job
        return job.ended - job.started if job.ended else None

    @property
    def idempotency_key(self) -> str:
        """The same for every try of this instance, through retries and crashes, until it is cleared."""
        job = self._context.job
        identity = (
            job.run.dag_id,
            job.run.run_id,
            job.run.created,
            job.task_id,
            job.map_index,
            job.generation,
        )
        return str(uuid5(NAMESPACE_URL, repr(identity)))

    def xcom_push(self, key: str, value: Any) -> None:
        """Store a value under a key, for other tasks to pull."""
        check_name("An XCom's key", key, InvalidInput)
        if self._context.job.callback:
            raise InvalidInput(
                f"A callback cannot push XCom {key!r}: its try has ended. Push it in the task."
            )
        self._pushed[key] = text = self._context.encode(value, f"XCom {key!r} of task {self.task_id!r}")
        self._context.channel.push(key, text)

    def xcom_pull(
        self,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str = RETURN_KEY,
        include_prior_dates: bool = False,
        *,
        map_indexes: int | Iterable[int] | None = None,
        default: Any = None,
        run_id: str | None = None,
    ) -> Any:
        """One value, or a list if there are several: several tasks, several indexes or a mapped task.

        With `dag_id`, it reads that DAG's run of the same id, or of `run_id`. With `include_prior_dates`,
        it reads the latest run that has the XCom, up to this one's logical date.
        """
        several = not isinstance(task_ids, str | None) or not isinstance(map_indexes, int | None)
        if task_ids is None:
            task_ids, map_indexes = self.task_id, self.map_index if map_indexes is None else map_indexes
        if isinstance(map_indexes, int):
            map_indexes = [map_indexes]
        indexes = None if map_indexes is None else list(map_indexes)
        runs = self.runs_to_pull_from(dag_id, run_id, include_prior_dates)
        texts: list[str | None] = []
        for task_id in _listed(task_ids):
            found = self.stored_xcoms(task_id, key, runs, indexes)
            texts += (list(found.values()) or [None]) if indexes is None else map(found.get, indexes)
        values = [default if text is None else self._context.decode(text) for text in texts]
        return values if several or len(values) > 1 else values[0]

    async def axcom_pull(
        self, task_ids: str | Iterable[str] | None = None, *, key: str = RETURN_KEY, **options: Any
    ) -> Any:
        """`xcom_pull` that never blocks the loop to read the store."""
        if options.keys() & {"dag_id", "run_id", "include_prior_dates"}:
            return await self._context.channel.in_thread(
                partial(self.xcom_pull, task_ids, key=key, **options)
            )
        task_ids = task_ids if isinstance(task_ids, str | None) else list(task_ids)
        for task_id in _listed(task_ids or self.task_id):
            await self._context.channel.prefetch(task_id, key)
        return self.xcom_pull(task_ids, key=key, **options)

    def output_of(self, task_id: str, key: str = RETURN_KEY) -> Any:
        """What this task would get if it were passed that task's output as an argument."""
        return pull_output(self._context, self._context.dag.get_task(task_id), key)

    def runs_to_pull_from(self, dag_id: str | None, run_id: str | None, prior: bool) -> Runs | None:
        """None stands for this run."""
        dag_id, run_id = dag_id or self.dag_id, run_id or self.run_id
        if prior:
            return Runs(dag_ids=(dag_id,), until=self._context.job.run.logical_date)
        is_own = (dag_id, run_id) == (self._context.job.run.dag_id, self._context.job.run.run_id)
        return None if is_own else Runs(dag_ids=(dag_id,), run_ids=(run_id,))

    def stored_xcoms(
        self, task_id: str, key: str, runs: Runs | None, indexes: list[int] | None = None
    ) -> dict[int, str]:
        """One task's encoded XComs by map index, from the latest of `runs` that has any."""
        context = self._context
        if runs:
            return self._xcoms_of_latest(runs, task_id, key)
        source = context.dag.task_dict.get(task_id)
        if indexes is None and source and source.is_mapped:
            return dict(context.channel.pull_mapped(task_id, key))
        texts = {
            index: self._pushed[key]
            if (task_id, index) == (self.task_id, self.map_index) and key in self._pushed
            else context.channel.pull(task_id, key, index)
            for index in ([-1] if indexes is None else indexes)
        }
        return {index: text for index, text in texts.items() if text is not None}

    def _xcoms_of_latest(self, runs: Runs, task_id: str, key: str) -> dict[int, str]:
        def find(among: Runs, limit: int | None) -> list[XComRow]:
            lookup = Lookup("xcoms", among, (task_id,), key, limit)
            return list(map(XComRow._make, self._context.channel.look_up(lookup)))

        rows = find(runs, 1)
        if rows and rows[0].map_index >= 0:  # a mapped task has more in that run
            rows = find(Runs(dag_ids=runs.dag_ids, run_ids=(rows[0].run_id,)), None)
        return dict(sorted((row.map_index, row.value) for row in rows))


def _listed(task_ids: str | Iterable[str]) -> Iterable[str]:
    return [task_ids] if isinstance(task_ids, str) else task_ids
