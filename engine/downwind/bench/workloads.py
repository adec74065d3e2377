"""The standard workloads. Bodies do next to nothing, so what is timed is the engine."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from downwind.authoring.builders import task_group
from downwind.authoring.dag import DAG
from downwind.authoring.decorators import task
from downwind.authoring.groups import TaskGroup
from downwind.authoring.wiring import chain, chain_linear


@dataclass(frozen=True)
class Workload:
    describe: str
    """What it does, with `{n}` for its size."""
    size: int
    build: Callable[[int], object] | None = None
    """Adds the tasks of one run of that size. Without it the size counts runs, each of `shape`."""
    shape: Callable[[], object] | None = None
    at_once: bool = True
    """Whether its runs are all triggered together, or each after the last has ended."""
    pools: Mapping[str, int] = field(default_factory=dict)

    def dag(self, size: int) -> DAG:
        with DAG("bench", auto_register=False) as dag:
            if self.build:
                self.build(size)
            elif self.shape:
                self.shape()
        return dag


@task
async def step(value: object = None) -> int:
    return 1


def blocking_step(value: object = None) -> int:
    return 1


def _diamond() -> None:
    chain(step(), [step(), step()], step())


def _mapped(function: Callable[..., Any], **options: Any) -> Callable[[int], object]:
    return lambda size: task(function, **options).expand(value=range(size))


async def _sleeps(value: int) -> None:
    await asyncio.sleep(1)


async def _logs(value: int) -> None:
    logging.getLogger("downwind.task").info("handling item %s", value)


async def _fails_twice(value: int, ti: Any) -> None:
    if ti.try_number < 3:
        raise ConnectionError("try again")


async def _called_back(context: object) -> None:
    pass


async def _megabyte(value: int) -> str:
    return "x" * 2**20


async def _items(count: int) -> list[int]:
    return list(range(count))


def _bash(size: int) -> None:
    task.bash(lambda value: "true", task_id="bash").expand(value=range(size))


def _templates(size: int) -> None:
    async def rendered(value: int, text: str) -> str:
        return text

    task(rendered).partial(text="{{ run_id }}/{{ ti.map_index }}").expand(value=range(size))


def _nested(size: int) -> None:
    previous = []
    for _ in range(max(1, size // 50)):
        with ExitStack() as groups:
            for _ in range(50):
                groups.enter_context(TaskGroup("g", add_suffix_on_collision=True))
                previous.append(step())
    chain(*previous)


def _mapped_groups(size: int) -> None:
    @task_group
    def lane(value: int) -> object:
        return step(step(step(value)))

    step(lane.expand(value=task(_items)(max(1, size // 3))))


STANDARD = {
    "runs": Workload("{n} runs of a 4-task diamond, all at once", 20_000, shape=_diamond),
    "fanout": Workload(
        "one run: a start, {n} parallel tasks and a join",
        50_000,
        lambda size: chain(step(), [step() for _ in range(size)], step()),
    ),
    "chain": Workload(
        "one run of {n} tasks in sequence", 3_000, lambda n: chain(*[step() for _ in range(n)])
    ),
    "latency": Workload("{n} one-task runs, one at a time", 1_000, shape=step, at_once=False),
}

WORKLOADS = STANDARD | {
    "map": Workload(
        "a task mapped over {n} items of a result", 50_000, lambda n: step.expand(value=task(_items)(n))
    ),
    "mapped-groups": Workload("{n} tasks in mapped groups of three", 30_000, _mapped_groups),
    "dense": Workload(
        "three layers of {n} tasks, each wired to all of the next",
        300,
        lambda size: chain_linear(*([step() for _ in range(size)] for _ in range(3))),
    ),
    "nested": Workload("a chain of {n} tasks through groups 50 deep", 2_000, _nested),
    "threads": Workload("{n} blocking tasks", 20_000, _mapped(blocking_step)),
    "processes": Workload("{n} tasks in worker processes", 5_000, _mapped(blocking_step, executor="process")),
    "bash": Workload("{n} Bash commands", 500, _bash),
    "templates": Workload("{n} tasks that render a template", 20_000, _templates),
    "callbacks": Workload(
        "{n} tasks with a success callback", 20_000, _mapped(step.function, on_success_callback=_called_back)
    ),
    "logging": Workload("{n} tasks that log a line", 20_000, _mapped(_logs)),
    "large-results": Workload(
        "{n} results of 1 MB, each read by another task",
        200,
        lambda n: step.expand(value=task(_megabyte).expand(value=range(n))),
    ),
    "retries": Workload("{n} tasks that fail twice", 5_000, _mapped(_fails_twice, retries=2, retry_delay=0)),
    "pool": Workload(
        "{n} tasks through a pool of 4", 10_000, _mapped(step.function, pool="narrow"), pools={"narrow": 4}
    ),
    "sleepers": Workload("{n} coroutines that each wait 1 s", 10_000, _mapped(_sleeps)),
}
