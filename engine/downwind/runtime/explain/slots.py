"""Why a task that is ready has not started."""

from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from downwind.core.limits import Limit, Route
from downwind.core.records import Instance
from downwind.core.states import SCHEDULED
from downwind.runtime.explain.evidence import FOLLOWED, Evidence
from downwind.runtime.explain.findings import Finding, Subject, command_line, listed
from downwind.runtime.queries.settings import holders_of
from downwind.runtime.runs import address_of

_EXECUTOR_OPTIONS = {
    "loop": "Engine(max_coroutines=...)",
    "thread": "Engine(max_threads=...)",
    "process": "Engine(max_processes=...)",
}


def why_not_started(evidence: Evidence, subject: Subject) -> Finding:
    if standstill := evidence.standstill(subject.dag_id):
        return standstill
    leader, instance = evidence.leader, evidence.in_memory(subject)
    starting = Finding("starting", "is about to start.")
    if instance is None or instance.state is not SCHEDULED:
        return starting
    route = instance.run.dag.routes.get(subject.task_id)
    if route is None:
        words = "is parked, because its code is missing: the DAG no longer has this task."
        fix = "Put the task back, or move the run to the new DAG by clearing it."
        command = command_line("tasks clear", subject.dag_id, "--run-id", subject.run_id, "--only-failed")
        return Finding("missing_code", words, fix, command)
    if leader.leftovers.holds_back(instance):
        words = "waits for its last try, which an earlier engine left running, since two tries never overlap."
        return Finding("earlier_try", words, "Wait for that engine's process to exit, or end it.")
    if instance.holds:
        words = "waits for its last try's thread or callbacks to return, since two tries never overlap."
        return Finding("earlier_try", words, 'A thread cannot be stopped. With executor="process" it can.')
    for limit in leader.machine.dispatcher.limits_needed(instance, route):
        if limit.used >= limit.capacity:
            return _capped(evidence, subject, instance, limit)
    return _without_slots(evidence, subject, route) or starting


def _without_slots(evidence: Evidence, subject: Subject, route: Route) -> Finding | None:
    pool, executor, needed = route.lane.pool, route.lane.executor, route.spec.pool_slots
    others = evidence.leader.machine.dispatcher.queue_lengths()[pool] - 1
    queue = f" {others:,} more are queued for it." if others > 0 else ""
    if pool.used + needed > pool.capacity:
        words = f"needs {needed} of pool {pool.name!r}, which has {pool.used} of {pool.capacity} slots in use"
        command = command_line("pools set", pool.name, str(pool.used + needed))
        finding = Finding("pool", words, f"Wait for a holder to end, or enlarge pool {pool.name!r}.", command)
        return _held(finding, subject, holders_of(evidence.leader, pool), pool, queue)
    if executor.trouble:
        words = f"waits for executor {executor.name!r}, which is unavailable. {executor.trouble}"
        return Finding("executor", words, "It starts by itself once the executor is back.")
    if executor.used >= executor.capacity:
        words = f"waits for executor {executor.name!r}, whose {executor.capacity} places are all in use"
        fix = f"Wait, or raise {_EXECUTOR_OPTIONS.get(executor.name, 'the capacity of that executor')}."
        return _held(
            Finding("executor", words, fix), subject, holders_of(evidence.leader, executor), executor
        )
    if pool.interval:
        words = (
            f"waits for its turn in pool {pool.name!r}, which starts {1 / pool.interval:g} tasks a second."
        )
        return Finding("pool", words + queue, f"Wait, or raise the rate of pool {pool.name!r}.")
    if pool.used and others > 0:
        words = f"is queued in pool {pool.name!r} behind others, which may need more slots than are free"
        return _held(Finding("pool", words), subject, holders_of(evidence.leader, pool), pool, queue)
    return None


def _capped(evidence: Evidence, subject: Subject, instance: Instance, limit: Limit) -> Finding:
    run = instance.run
    per_run = limit in (run.limits or {}).values()
    candidates: Iterable[object] = evidence.leader.launcher.attempts
    if limit.through_waits:  # so its holders need not be running
        heads = (one.instance(subject.task_id) for one in ([run] if per_run else run.dag.runs.values()))
        candidates = (one for head in heads if head for one in (head.fan.members if head.fan else [head]))
    holding = (one for one in candidates if isinstance(one, Instance) and limit in one.limits)
    holders = list(islice(holding, min(limit.used, FOLLOWED)))
    if limit is evidence.leader.machine.dispatcher.probation:
        words = "was running when the process died, so it waits its turn to run apart from other suspects"
        return _held(Finding("task_limit", words), subject, holders, limit)
    option = f"max_active_tis_per_{'dagrun' if per_run else 'dag'}" if limit.name else "max_active_tasks"
    finding = Finding("task_limit", f"is held by {option}={limit.capacity}", f"Wait, or raise {option}.")
    return _held(finding, subject, holders, limit)


def _held(
    finding: Finding, subject: Subject, holders: list[Instance], limit: Limit, more: str = ""
) -> Finding:
    behind = [Subject(*address_of(holder)) for holder in holders[:FOLLOWED]]
    count = len(holders) if len(holders) < FOLLOWED else limit.used
    by = f", taken by {listed([one.name_beside(subject) for one in behind], count)}" if behind else ""
    return replace(finding, words=f"{finding.words}{by}.{more}", behind=behind, one_of=count)
