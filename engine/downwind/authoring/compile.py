"""Checks a DAG as a whole, and turns it into a Plan."""

from collections.abc import Callable, Collection
from graphlib import CycleError, TopologicalSorter

from downwind.authoring.dag import DAG
from downwind.authoring.dates import to_seconds
from downwind.authoring.notices import MISSED, mails_on
from downwind.authoring.operator import BaseOperator
from downwind.authoring.params import param_specs
from downwind.core.errors import DagError
from downwind.core.plan import GroupSpec, Plan, TaskSpec
from downwind.core.schedule import ScheduleSpec
from downwind.core.states import TriggerRule, WeightRule

_FAIL_FAST_RULES = (TriggerRule.ALL_SUCCESS, TriggerRule.ALL_DONE_SETUP_SUCCESS)


def compile_dag(dag: DAG) -> Plan:
    dag.prepare()
    for task in dag.tasks:
        _recheck(task)
    dag.read_schedule()
    tasks = _in_order(dag)
    schedule, deadlines = dag.schedule_spec(tasks), dag.deadline_specs(tasks)
    priorities = _priorities(tasks)
    setups = _setups(tasks)
    params = param_specs(dag.params, f"DAG {dag.dag_id!r}")
    for task in tasks:
        if task.params:
            own = param_specs(task.params, f"task {task.task_id!r}", task.task_id)
            params += [spec for spec in own if spec.schema or spec.default is None]
    required = [param.name for param in params if param.default is None]
    if required and (schedule.timetable or schedule.assets):
        raise DagError(
            f"DAG {dag.dag_id!r} has a schedule, and a scheduled run has no conf. "
            f"Give the param {required[0]!r} a default."
        )
    return Plan(
        dag_id=dag.dag_id,
        tasks=tuple(
            _spec(task, priorities[task.task_id], setups.get(task.task_id, ()), schedule) for task in tasks
        ),
        params=tuple(params),
        callbacks=_callbacks(dag, "success", "failure") + ((MISSED,) if deadlines else ()),
        max_active_runs=dag.max_active_runs,
        max_active_tasks=None if dag.limits_tasks_per_run else dag.max_active_tasks,
        max_active_tasks_per_run=dag.max_active_tasks if dag.limits_tasks_per_run else None,
        dagrun_timeout=_seconds(dag.dagrun_timeout),
        fail_fast=dag.fail_fast,
        schedule=schedule,
        deadlines=deadlines,
        groups=tuple(
            GroupSpec(
                group.group_id,
                group.parent_group.group_id if group.parent_group else "",
                group.label,
                group.tooltip,
            )
            for group in dag.groups.values()
        ),
        edge_labels=tuple((*edge, str(label)) for edge, label in dag.edge_labels.items()),
        display_name=dag.dag_display_name or "",
        description=dag.description or "",
        doc=dag.doc_md or "",
        tags=tuple(sorted(dag.tags)),
        owners=tuple(sorted({task.owner for task in tasks if task.owner})),
    )


def _spec(task: BaseOperator, priority: int, setups: Collection[str], schedule: ScheduleSpec) -> TaskSpec:
    dag = task.dag
    expansion = dag.groups[task.map_scope].expansion if task.map_scope else task.expansion
    backoff = task.retry_exponential_backoff
    return TaskSpec(
        task_id=task.task_id,
        downstream=tuple(sorted(task.downstream_task_ids)),
        trigger_rule=task.trigger_rule,
        inputs=tuple(
            dict.fromkeys((output.operator.task_id, output.key) for output in task.needed_outputs())
        ),
        is_empty=task.is_empty,
        is_branch=task.is_branch,
        callbacks=_callbacks(task, "success", "failure", "retry", "skipped"),
        length=expansion.length if expansion else None,
        map_scope=task.map_scope,
        is_setup=task.is_setup,
        is_teardown=task.is_teardown,
        teardown_fails_run=task.on_failure_fail_dagrun,
        setups=tuple(setups),
        executor=task.executor or dag.executor or ("loop" if task.is_async else "thread"),
        names_executor=bool(task.executor or dag.executor),
        queue=task.queue or "",
        executor_config=dict(task.executor_config or {}),
        pool=task.pool,
        pool_slots=task.pool_slots,
        priority=priority,
        max_active_per_dag=task.max_active_tis_per_dag,
        max_active_per_run=task.max_active_tis_per_dagrun,
        retries=task.retries,
        retry_delay=to_seconds(task.retry_delay),
        backoff=2.0 if backoff is True else float(backoff),
        max_retry_delay=_seconds(task.max_retry_delay),
        execution_timeout=_seconds(task.execution_timeout),
        on_interrupt=task.on_interrupt,
        patience=task.sensor_patience,
        is_marker=task.is_marker,
        gate=dag.gate_of(task, schedule),
        outlets=tuple(dict.fromkeys(outlet.name for outlet in task.outlets)) if task.outlets else (),
        operator=task.operator_name,
        group=task.task_group.group_id if task.task_group else "",
        display_name=task.task_display_name or "",
        waits_for_dag="" if task.is_marker else _other_dag(task, "external_dag_id"),
        triggers_dag=_other_dag(task, "trigger_dag_id"),
        doc=task.doc_md or task.doc or "",
    )


def _other_dag(task: BaseOperator, argument: str) -> str:
    """The DAG that an argument names, unless that is only known when the task runs."""
    dag_id = vars(task).get("partial_kwargs", vars(task)).get(argument)
    return dag_id if isinstance(dag_id, str) and "{" not in dag_id and dag_id.isprintable() else ""


def _seconds(duration: object) -> float | None:
    return None if duration is None else to_seconds(duration)


def _callbacks(owner: object, *kinds: str) -> tuple[str, ...]:
    return tuple([kind for kind in kinds if getattr(owner, f"on_{kind}_callback") or mails_on(owner, kind)])


def _recheck(task: BaseOperator) -> None:
    """Attributes may have been set since the task was declared."""
    task.apply_options({name: value for name, value in vars(task).items() if name in task.argument_checks})
    task.wire_inputs()
    name = f"Task {task.task_id!r} in DAG {task.dag_id!r}"
    for field in task.template_fields:
        if not hasattr(task, field):
            raise DagError(
                f"{name} lists {field!r} in template_fields but has no such attribute. Set it in __init__."
            )
        task.dag.renderer.prepare_for(getattr(task, field))
    if type(task).execute is BaseOperator.execute and type(task).copy_for is BaseOperator.copy_for:
        raise DagError(
            f"{name} has nothing to run. Give {type(task).__name__} an execute(self, context) method."
        )
    if task.is_setup and task.is_teardown:
        raise DagError(f"{name} is both a setup and a teardown. Make it one or the other.")
    if task.dag.fail_fast and task.trigger_rule not in _FAIL_FAST_RULES:
        raise DagError(
            f"{name} has trigger rule {task.trigger_rule}, but a DAG that fails fast allows only all_success."
        )
    for child in task.downstream_list if task.is_setup else ():
        if not child.is_teardown and child.trigger_rule != TriggerRule.ALL_SUCCESS:
            raise DagError(
                f"{name} is a setup, so {child.task_id!r}, which follows it, needs trigger rule all_success."
            )


def _in_order(dag: DAG) -> list[BaseOperator]:
    """Upstreams first, and otherwise as declared."""
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for task_id in dag.task_dict:
        sorter.add(task_id)
    for task_id, task in dag.task_dict.items():
        sorter.add(task_id, *task.upstream_task_ids)
    try:
        return [dag.task_dict[task_id] for task_id in sorter.static_order()]
    except CycleError as error:
        cycle = error.args[1]
        shown = cycle if len(cycle) <= 20 else [*cycle[:10], "...", *cycle[-10:]]
        raise DagError(
            f"DAG {dag.dag_id!r} has a cycle: {' >> '.join(shown)}. Remove one of these edges."
        ) from None


def _priorities(tasks: list[BaseOperator]) -> dict[str, int]:
    priorities = {task.task_id: task.priority_weight for task in tasks}
    rules = {task.weight_rule for task in tasks}
    if WeightRule.DOWNSTREAM in rules:
        _add_relatives(priorities, tasks[::-1], WeightRule.DOWNSTREAM, lambda task: task.downstream_task_ids)
    if WeightRule.UPSTREAM in rules:
        _add_relatives(priorities, tasks, WeightRule.UPSTREAM, lambda task: task.upstream_task_ids)
    return priorities


def _add_relatives(
    priorities: dict[str, int],
    tasks: list[BaseOperator],
    rule: WeightRule,
    nearest: Callable[[BaseOperator], set[str]],
) -> None:
    """Add the weights of each task's relatives, which come before it in `tasks`.

    Sets of relatives are bits of an int, each dropped after its last use, or a long chain would take
    quadratic memory.
    """
    position = {task.task_id: index for index, task in enumerate(tasks)}
    uses = dict.fromkeys(position, 0)
    by_weight: dict[int, int] = {}
    for task in tasks:
        for task_id in nearest(task):
            uses[task_id] += 1
        if task.priority_weight != 1:
            by_weight[task.priority_weight] = (
                by_weight.get(task.priority_weight, 0) | 1 << position[task.task_id]
            )
    relatives: dict[str, int] = {}
    totals: dict[str, int] = {}
    for task in tasks:
        near, bits = nearest(task), 0
        for task_id in near:
            uses[task_id] -= 1
            bits |= (relatives[task_id] if uses[task_id] else relatives.pop(task_id)) | 1 << position[task_id]
        if len(near) == 1:
            total = totals[next(iter(near))]
        else:
            total = bits.bit_count() + sum(
                (w - 1) * (bits & mask).bit_count() for w, mask in by_weight.items() if bits
            )
        totals[task.task_id] = total + task.priority_weight
        if uses[task.task_id]:
            relatives[task.task_id] = bits
        if task.weight_rule == rule:
            priorities[task.task_id] += total


def _setups(tasks: list[BaseOperator]) -> dict[str, list[str]]:
    """A setup serves the tasks between it and its teardowns or, if it has none, all that follow it."""
    setups: dict[str, list[str]] = {}
    for setup in (task for task in tasks if task.is_setup):
        served = setup.get_flat_relative_ids()
        if teardowns := [task for task in setup.downstream_list if task.is_teardown]:
            served &= {task_id for task in teardowns for task_id in task.get_flat_relative_ids(upstream=True)}
        for task in map(setup.dag.get_task, served):
            if not task.is_teardown and task.trigger_rule != TriggerRule.ALWAYS:
                setups.setdefault(task.task_id, []).append(setup.task_id)
    return setups
