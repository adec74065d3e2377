"""SubDagOperator: the sub-DAG is a DAG of its own, of which each run of the parent starts one run."""

from enum import Enum
from typing import Any

from msgspec.structs import replace

from downwind import Context, DagError, RunState
from downwind.plugin import StartChild, settle
from downwind_airflow.dag import DAG
from downwind_airflow.operators import TriggerDagRunOperator
from downwind_airflow.runs import DagRun


class SkippedStatePropagationOptions(Enum):
    ALL_LEAVES = "all_leaves"
    ANY_LEAF = "any_leaf"


class SubDagOperator(TriggerDagRunOperator):
    """It waits without a slot. A retry runs the child's failed tasks again, and a clear all of them."""

    template_fields: Any = ()
    is_branch = True

    def __init__(
        self,
        subdag: Any,
        *,
        conf: dict[str, Any] | None = None,
        propagate_skipped_state: SkippedStatePropagationOptions | None = None,
        mode: str = "poke",
        timeout: Any = None,
        session: Any = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(subdag, DAG):
            raise DagError(f"Task {kwargs.get('task_id')!r} needs a DAG as its subdag, not {subdag!r:.80}.")
        if timeout is not None:
            kwargs.setdefault("execution_timeout", timeout)
        super().__init__(
            trigger_dag_id=subdag.dag_id, conf=conf, wait_for_completion=True, reset_dag_run=True, **kwargs
        )
        self.subdag = subdag
        self.propagate_skipped_state = propagate_skipped_state
        with self.subdag:  # which declares it, even if no variable of the file holds it
            self.subdag.parent_dag, self.subdag.auto_register = self.dag, True
            self.subdag.schedule, self.subdag.is_paused_upon_creation = None, False

    def execute(self, context: Context) -> Any:
        job = context.job
        is_retry = job.started != job.first_started
        if is_retry and DagRun.find(self.subdag.dag_id, job.run.run_id, state=RunState.FAILED):
            child = settle(context.channel.engine.get_run(self.subdag.dag_id, job.run.run_id))
            settle(child.clear(only_failed=True))
        return super().execute(context)

    def start_command(self, context: Context) -> StartChild:
        command, run = super().start_command(context), context.job.run
        trigger = replace(
            command.trigger, run_id=run.run_id, logical_date=run.logical_date, interval=run.interval
        )
        return replace(command, trigger=trigger, dated_now=False)

    def push_xcoms(self, *_: Any) -> None:
        pass

    def child_ended(self, context: Context, event: tuple[str, str]) -> Any:
        settle(super().child_ended(context, event))
        if self.propagate_skipped_state:
            [child] = DagRun.find(self.subdag.dag_id, context.job.run.run_id)
            leaves = {task.task_id for task in self.subdag.leaves}
            skipped = [ti.state == "skipped" for ti in child.get_task_instances() if ti.task_id in leaves]
            judge = any if self.propagate_skipped_state is SkippedStatePropagationOptions.ANY_LEAF else all
            if judge(skipped):
                context.skip(self.downstream_task_ids)
