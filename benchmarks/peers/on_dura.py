"""dura, which is threaded rather than async. A run is one of its tasks, and a task is a checkpoint.

Its worker polls every 2 ms here, not every second as by default.
"""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from dura import DurableEngine, run_worker

from benchmarks.peers import main

POLL_SECONDS = 0.002
THREADS = ThreadPoolExecutor(2)


def step(engine, task, name):
    return engine.checkpoint(task_id=task.task_id, step_name=str(name), fn=lambda: 1)


def chain(engine, task):
    return sum(step(engine, task, number) for number in range(task.params))


def fanout(engine, task):
    first = step(engine, task, "start")
    middle = sum(THREADS.map(lambda number: step(engine, task, number), range(task.params)))
    return first + middle + step(engine, task, "join")


class Dura:
    def __init__(self, engine):
        self.engine = engine

    async def chain(self, size):
        return await self.result(self.spawn("chain", size))

    async def fanout(self, size):
        return await self.result(self.spawn("fanout", size))

    async def runs(self, count):
        return sum([await self.result(task) for task in [self.spawn("fanout", 2) for _ in range(count)]])

    def spawn(self, name, size):
        return self.engine.spawn_task(name=name, params=size, max_attempts=1).task_id

    async def result(self, task_id):
        while (task := self.engine.get_task(task_id)).state != "completed":
            await asyncio.sleep(POLL_SECONDS)
        return task.result


@asynccontextmanager
async def open_dura(folder):
    engine, stop = DurableEngine(folder / "dura.db"), threading.Event()
    options = {
        "handlers": {"chain": chain, "fanout": fanout},
        "worker_id": "one",
        "poll_interval": POLL_SECONDS,
    }
    worker = threading.Thread(target=run_worker, args=[engine], kwargs={**options, "stop_event": stop})
    worker.start()
    try:
        yield Dura(engine)
    finally:
        stop.set()
        worker.join()


if __name__ == "__main__":
    main(open_dura)
