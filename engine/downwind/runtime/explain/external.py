"""Why a wait on another DAG has not ended, and whether it ever will."""

from msgspec.structs import replace

from downwind.core.errors import NotFound
from downwind.core.graph import Graph
from downwind.core.states import FINISHED, RUN_FINISHED, TaskState
from downwind.runtime.explain.absence import why_absent
from downwind.runtime.explain.evidence import FOLLOWED, Evidence
from downwind.runtime.explain.findings import Finding, Subject
from downwind.runtime.queries.dags import plan_of
from downwind.runtime.waiting.targets import ExternalTarget, watched_runs


async def why_external(evidence: Evidence, subject: Subject, target: ExternalTarget, words: str) -> Finding:
    try:
        plan = await plan_of(evidence.leader, target.dag_id)
    except NotFound as error:
        fix = "Load that DAG, or correct external_dag_id and clear the sensor."
        return Finding("never", f"{words} As things are, that will never happen. {error}", fix)
    [found] = await evidence.leader.browse(watched_runs(target))
    try:
        if not found:
            _watched_tasks(target, Graph(plan, ""))  # refuses tasks and groups that the DAG does not have
        finding = await why_absent(evidence, subject, target, plan, [row[4] for row in found])
        if finding is None or finding.cause != "never":
            runs = [Subject(target.dag_id, row[1]) for row in found if _may_hold_up(target, row[2])]
            finding = await _laggards(evidence, target, runs[-4 * FOLLOWED :]) or finding
    except NotFound as error:
        finding = Finding("never", f"That will never happen. {error}", "Correct the sensor, and clear it.")
    if finding is None:
        standstill = evidence.standstill(subject.dag_id)
        finding = Finding("starting", "Nothing was found in its way.")
        if standstill:
            finding = replace(standstill, words=f"It {standstill.words}")
    return replace(finding, words=f"{words} {finding.words}".strip())


def _may_hold_up(target: ExternalTarget, run_state: str) -> bool:
    return bool(target.task_ids or target.group_id) or run_state not in target.allowed


async def _laggards(evidence: Evidence, target: ExternalTarget, runs: list[Subject]) -> Finding | None:
    """The watched runs or tasks that are not in an allowed state."""
    behind, ended = [], False
    unwanted = [state for state in TaskState if state not in target.allowed]
    for subject in runs:
        run = await evidence.run(subject)
        task_ids = _watched_tasks(target, run.graph)
        if not task_ids:
            behind.append(subject)
            ended |= run.state in RUN_FINISHED
        for task_id in task_ids:
            if run.has(task_id, unwanted):
                behind.append(subject.sibling(task_id))
                ended |= run.has(task_id, FINISHED.intersection(unwanted))
    if not behind:
        return None
    if not ended:
        return Finding("other_dag", "", behind=behind[:FOLLOWED])
    fix = "To have the sensor end when that happens, give it failed_states or skipped_states."
    return Finding(
        "other_dag", "It has ended otherwise, so only a repair there will do.", fix, "", behind[:FOLLOWED]
    )


def _watched_tasks(target: ExternalTarget, graph: Graph) -> list[str]:
    return sorted(graph.expand_groups(filter(None, (*target.task_ids, target.group_id))))
