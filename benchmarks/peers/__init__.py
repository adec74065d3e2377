"""The four standard workloads on other engines. Each module runs in its engine's own environment."""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path


def main(open_engine):
    """Time `WORKLOAD SIZE` from the command line.

    `open_engine(folder)` is an async context manager for an object with `chain(n)`, `fanout(n)` and
    `runs(n)`. Each gives the number of tasks whose results it got back.
    """
    workload, size = sys.argv[1], int(sys.argv[2])

    async def measure(folder):
        async with open_engine(Path(folder)) as engine:
            await engine.chain(1)
            if workload == "latency":
                times = [await timed(engine.chain, 1, 1) for _ in range(size)]
                return {"run_ms": {"p50": 1e3 * statistics.median(times)}}
            tasks = {"chain": size, "fanout": size + 2, "runs": 4 * size}[workload]
            seconds = await timed(getattr(engine, workload), size, tasks)
            return {"tasks_per_s": tasks / seconds, "ms_per_task": 1e3 * seconds / tasks}

    with tempfile.TemporaryDirectory(dir=".") as folder:
        print(json.dumps(asyncio.run(measure(folder))))


async def timed(function, size, tasks):
    began = time.perf_counter()
    done = await function(size)
    seconds = time.perf_counter() - began
    assert done == tasks, f"{done} tasks ran, not {tasks}"
    return seconds


async def diamonds(engine, count, in_flight):
    """Many small runs, for an engine that slows down when given all of them at once."""
    remaining = iter(range(count))

    async def submit():
        return sum([await engine.fanout(2) for _ in remaining])

    return sum(await asyncio.gather(*(submit() for _ in range(in_flight))))
