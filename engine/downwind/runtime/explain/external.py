"""Why a wait on another DAG has not ended, and whether it ever will."""

from datetime import UTC, datetime

from msgspec.structs import replace

from downwind.core.errors import NotFound
from downwind.core.states import FINISHED, RUN_FINISHED, TaskState
from downwind.runtime.explain.evidence import FOLLOWED, Evidence, RunFacts
from downwind.runtime.explain.findings import Finding, Subject
from downwind.runtime.external import ExternalTarget, watched_runs


async def why_external(evidence: Evidence, subject: Subject, target: ExternalTarget, words: str) -> Finding:
    [found] = await evidence.leader.browse(watched_runs(target))
    finding = await _absence(evidence, subject, target, {row[4] for row in found}, len(found))
    if finding is None or finding.cause != "never":
        runs = [Subject(target.dag_id, row[1]) for row in found if _may_hold_up(target, row[2])]
        finding = await _laggards(evidence, target, runs[: 4 * FOLLOWED]) or finding
    if finding is None:
        standstill = evidence.standstill(subject.dag_id)
        finding = Finding("starting", "That has just come true.")
        if standstill:
            finding = replace(standstill, words=f"That is so, but it {standstill.words}")
    return replace(finding, words=f"{words} {finding.words}".strip())


def _may_hold_up(target: ExternalTarget, run_state: str) -> bool:
    return bool(target.task_ids or target.group_id) or run_state not in target.allowed


async def _laggards(evidence: Evidence, target: ExternalTarget, runs: list[Subject]) -> Finding | None:
    """The watched runs or tasks that are not in an allowed state."""
    behind, ended = [], False
    unwanted = [state for state in TaskState if state not in target.allowed]
    for subject in runs:
        run = await evidence.run(subject)
        try:
            task_ids = _watched_tasks(target, run)
        except NotFound as error:
            return Finding(
                "never", f"That will never happen. {error}", "Correct the id in the sensor, and clear it."
            )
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


def _watched_tasks(target: ExternalTarget, run: RunFacts) -> list[str]:
    return sorted(run.graph.expand_groups(filter(None, (*target.task_ids, target.group_id))))


async def _absence(
    evidence: Evidence, subject: Subject, target: ExternalTarget, dates_found: set[float], runs_found: int
) -> Finding | None:
    """Why a run that it watches is not there."""
    missing = [date for date in target.dates if date not in dates_found]
    if runs_found and not missing:
        return None
    return Finding("not_yet", "There is no such run yet.")


def _iso(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat()
