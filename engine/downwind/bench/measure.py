"""Times runs on a fresh store, with the defaults that an embedded engine has.

`python -m downwind.bench.measure REQUEST` does it in a process of its own, so that the memory figure
is that of one workload, and prints the result as JSON.
"""

import asyncio
import logging
import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct, json

from downwind.bench.workloads import WORKLOADS
from downwind.core.errors import DownwindError, TaskError
from downwind.core.limits import Pool
from downwind.core.states import RunState
from downwind.runtime.engine import Engine

_TICK_SECONDS = 0.005


class Request(Struct):
    name: str
    """A workload or, with `path`, a DAG's id."""
    size: int
    folder: str
    path: str | None = None
    at_once: int = 1
    conf: str = "{}"
    pools: dict[str, Pool] = {}
    store: str | None = None
    """The URL of an empty store, to use instead of a file in `folder`."""


class Result(Struct):
    name: str
    size: int
    description: str
    runs: int
    tasks: int
    seconds: float
    tasks_per_s: float
    ms_per_task: float
    run_ms: dict[str, float]
    """Percentiles of the time from a trigger to its run's report."""
    loop_delay_ms: dict[str, float]
    """Percentiles of how late a timer on the same loop fires."""
    peak_mb: float


def percentiles(seconds: list[float]) -> dict[str, float]:
    ordered = sorted(seconds) or [0.0]
    shares = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1.0}
    return {
        name: round(1e3 * ordered[round(share * (len(ordered) - 1))], 3) for name, share in shares.items()
    }


class LoopDelays:
    """Samples, for as long as a `with` block lasts, how late the loop is."""

    def __init__(self) -> None:
        self.seconds: list[float] = []

    def __enter__(self) -> "LoopDelays":
        self._arm()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()

    def _arm(self) -> None:
        self._due = time.perf_counter() + _TICK_SECONDS
        self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        self.seconds.append(max(0.0, time.perf_counter() - self._due))
        self._arm()


async def measure(request: Request) -> Result:
    with TemporaryDirectory(prefix="downwind-bench-", dir=request.folder) as folder:
        store = request.store or Path(folder, "bench.db")
        if request.path:
            engine = Engine(store, request.path, pools=request.pools)
            description = f"{request.size:,} runs of {request.name}, {request.at_once:,} at a time"
            return await _time(engine, request, request.name, description, request.size, request.at_once)
        workload = WORKLOADS[request.name]
        engine = Engine(store, workload.dag(request.size), pools=workload.pools)
        runs = request.size if workload.shape else 1
        description = workload.describe.format(n=f"{request.size:,}")
        return await _time(engine, request, "bench", description, runs, runs if workload.at_once else 1)


async def _time(
    engine: Engine, request: Request, dag_id: str, description: str, runs: int, at_once: int
) -> Result:
    conf = json.decode(request.conf)
    durations: list[float] = []
    remaining = iter(range(runs))

    async def submit() -> None:
        for _ in remaining:
            triggered = time.perf_counter()
            report = await (await engine.trigger(dag_id, conf)).wait()
            durations.append(time.perf_counter() - triggered)
            if report.state is not RunState.SUCCESS:
                errors = [f"{task.task_id}: {task.error}" for task in report.tasks if task.error]
                raise TaskError(
                    f"A run of {request.name} failed, so it cannot be timed. {' '.join(errors[:3])}"
                )

    async with engine:
        with LoopDelays() as delays:
            began = time.perf_counter()
            submitters = []
            for number in range(min(at_once, runs)):
                submitters.append(asyncio.create_task(submit()))
                if number % 250 == 249:  # or starting them would itself be the longest hold on the loop
                    await asyncio.sleep(0)
            for submitter in submitters:
                await submitter
            seconds = time.perf_counter() - began
        tasks = sum(engine.metrics.tasks_finished.values())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Result(
        request.name,
        request.size,
        description,
        runs,
        tasks,
        round(seconds, 4),
        round(tasks / seconds, 1),
        round(1e3 * seconds / max(tasks, 1), 4),
        percentiles(durations),
        percentiles(delays.seconds),
        round(peak, 1),
    )


if __name__ == "__main__":
    from downwind.cli.process import reserve_stdout

    out = reserve_stdout()
    logging.getLogger().addHandler(logging.FileHandler("/dev/null"))  # events are formatted, but not shown
    try:
        print(
            json.encode(asyncio.run(measure(json.decode(sys.argv[1], type=Request)))).decode(),
            file=out,
            flush=True,
        )
    except DownwindError as error:
        sys.exit(f"downwind: {error}")
