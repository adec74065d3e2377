"""Renders a task's template fields when someone asks, so that running a task stores nothing for it."""

import asyncio
from contextvars import Context
from typing import TYPE_CHECKING, Any

from downwind.core.errors import Conflict, TaskError
from downwind.core.jobs import RENDER
from downwind.core.outcomes import Failed, Outcome, Succeeded
from downwind.runtime.attempt import Attempt
from downwind.runtime.launcher import job_for
from downwind.store import codec
from downwind.telemetry.masking import redact

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

_TIMEOUT_SECONDS = 30.0


class _Rendering(Attempt):
    def log(self, text: str) -> None:
        """What a macro prints now is no part of any try."""


async def render(leader: "Leader", dag_id: str, run_id: str, task_id: str, map_index: int) -> dict[str, Any]:
    source = leader.catalog.sources.get(dag_id)
    if source is None:
        raise Conflict(f"Rendering needs the code of DAG {dag_id!r}. Start an engine that loads it.")
    run = await leader.runs.load(dag_id, run_id)
    instance = run.instance(task_id, map_index)
    if instance is None:
        raise Conflict(f"Task {task_id!r} has just been cleared away. Ask again.")
    attempt = _Rendering(leader, run, None)
    attempt.job = job = job_for(run, instance)
    job.callback, job.try_number, job.wait, job.wake = RENDER, job.try_number or 1, None, None
    executor = leader.launcher.executors[source.plan.callback_executor]

    async def run_job() -> Outcome | None:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            await attempt.prefetch_inputs(instance)
            return attempt.finish(await executor.run(job, source, attempt))

    run.bodies += 1  # keeps a finished run in memory
    try:
        outcome = await asyncio.create_task(run_job(), context=Context())
    except TimeoutError:
        outcome = Failed(f"It took more than {_TIMEOUT_SECONDS:g} s.")
    finally:
        run.bodies -= 1
        leader.machine.journal.changes.closing.append(run)
        leader.writer.nudge()
    if type(outcome) is not Succeeded:
        why = outcome.error if type(outcome) is Failed else "It would be skipped."
        raise TaskError(f"The fields of task {task_id!r} cannot be rendered now. {why}")
    fields: dict[str, Any] = redact(codec.to_plain(outcome.result), attempt.mask)
    return fields
