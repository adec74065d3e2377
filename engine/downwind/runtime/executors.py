"""Where bodies run. The loop and the engine's threads are built in; others are plugins."""

from collections.abc import Awaitable
from functools import partial
from typing import Protocol

from downwind.authoring.execution import run_job, run_job_blocking, run_killable_job
from downwind.core.errors import DagError
from downwind.core.jobs import Channel, Job
from downwind.core.outcomes import Outcome
from downwind.loading.source import DagSource

ENTRY_POINTS = "downwind.executors"


class Executor(Protocol):
    capacity: int
    """How many bodies it runs at once."""

    def run(self, job: Job, source: DagSource, channel: Channel) -> Awaitable[Outcome]:
        """Run a job. When cancelled, stop its code, and return or raise only once that has stopped."""

    async def aclose(self) -> None: ...


class LoopExecutor:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity

    def run(self, job: Job, source: DagSource, channel: Channel) -> Awaitable[Outcome]:
        assert source.dag is not None
        return run_job(source.dag, job, channel)

    async def aclose(self) -> None:
        pass


class ThreadExecutor(LoopExecutor):
    def run(self, job: Job, source: DagSource, channel: Channel) -> Awaitable[Outcome]:
        assert source.dag is not None
        task = source.dag.task_dict.get(job.task_id)
        if task and task.can_be_killed:
            return run_killable_job(source.dag, job, channel)
        return channel.in_thread(partial(run_job_blocking, source.dag, job, channel))


def find_executor(name: str, user: str) -> Executor:
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        choices = ", ".join(["loop", "thread", *sorted(installed.names)])
        raise DagError(
            f"{user} uses executor {name!r}, which is not installed. Choose from: {choices}. "
            f"Or pass your own: Engine(executors={{{name!r}: ...}})."
        )
    executor: Executor = installed[name].load()()
    return executor
