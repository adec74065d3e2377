"""Restarts an engine, as a supervisor would, for as long as some of its 1,001 tasks keep killing it."""

import asyncio
import json
import logging
import os
import signal
import sys
from collections import Counter

import psutil  # noqa: F401  (imported once here, not at every restart)

from downwind import DAG, Engine, task

with DAG("dag") as dag:

    @task
    async def work(number):
        if str(number) in sys.argv[1:]:
            await asyncio.sleep(0.05)
            os.kill(os.getpid(), signal.SIGKILL)
        await asyncio.sleep(0.15)

    work.expand(number=list(range(1001)))


async def finish(deaths):
    async with Engine("state.db", dag) as engine:
        report = await (await engine.trigger(dag, run_id="only")).wait()
    states = Counter(each.state for each in report.tasks)
    errors = {each.map_index: each.error for each in report.tasks if each.error}
    print(json.dumps({"deaths": deaths, "states": states, "errors": errors}), flush=True)


logging.disable()
for deaths in range(100):
    if not (pid := os.fork()):
        asyncio.run(finish(deaths))
        os._exit(0)
    if os.waitpid(pid, 0)[1] != signal.SIGKILL:
        break
