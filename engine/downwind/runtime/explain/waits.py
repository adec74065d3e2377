"""Why a task waits for something beyond its own run: a signal, a person, its past or another DAG."""

from msgspec.structs import replace

from downwind.core.outcomes import Wait
from downwind.runtime.explain.evidence import FOLLOWED, Evidence
from downwind.runtime.explain.external import why_external
from downwind.runtime.explain.findings import Finding, Subject, command_line, listed
from downwind.runtime.times import iso
from downwind.runtime.waiting.approvals import APPROVAL
from downwind.runtime.waiting.external import EXTERNAL
from downwind.runtime.waiting.signals import SIGNAL
from downwind.runtime.waiting.targets import target_of


async def why_waiting(evidence: Evidence, subject: Subject, wait: Wait) -> Finding:
    words = f"is waiting for {evidence.leader.waits.describe(wait)}."
    if wait.deadline:
        words += f" It gives up at {iso(wait.deadline, 'seconds')}."
    if wait.watcher == EXTERNAL:
        return await why_external(evidence, subject, target_of(wait.subject), words)
    if wait.watcher == SIGNAL:
        key = evidence.leader.logs.mask(wait.subject)
        return Finding("waiting", words, "Send the signal.", command_line("signal", key))
    if wait.watcher == APPROVAL:
        return Finding("approval", words, "Approve it or reject it.", subject.command("approve"))
    standstill = evidence.standstill(subject.dag_id)
    if standstill:
        return replace(standstill, words=f"{words} It {standstill.words}")
    fix = f"To go on without waiting, mark {subject.task_id!r} success."
    return Finding("waiting", words, fix, subject.command("tasks mark", "--state", "success"))


def why_gated(evidence: Evidence, subject: Subject) -> Finding | None:
    instance = evidence.in_memory(subject)
    past = evidence.leader.scheduling.gates.reason_for(instance) if instance else None
    if past is None:
        return None
    option = "depends_on_past" if past.task_ids == [subject.task_id] else "wait_for_downstream"
    return Finding(
        "past_run",
        f"has {option}, and waits for {listed(list(map(repr, past.task_ids)))} to succeed in the run before, "
        f"{past.run_id!r}.",
        behind=[Subject(subject.dag_id, past.run_id, task_id) for task_id in past.task_ids[:FOLLOWED]],
    )
