"""Real processes, really killed."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager

from support import is_alive

PRELUDE = """
import asyncio, os, sys
from downwind import DAG, Engine, task
from downwind_operators import BashOperator

def note(line):
    with open("notes", "a") as notes:
        notes.write(line + "\\n")
"""


@contextmanager
def program(folder, source, *arguments):
    (folder / "program.py").write_text(PRELUDE + source)
    command = [sys.executable, "-u", "program.py", *map(str, arguments)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


STREAM = """
with DAG("dag") as dag:
    @task
    async def step(ti, value=0):
        note(f"start {ti.run_id} {ti.task_id}")
        await asyncio.sleep(0.005)
        return value + 1

    step(value=step(value=step()))

async def follow(run):
    for task_id in dag.task_ids:
        await run.result(task_id)
        note(f"seen {run.run_id} {task_id}")

async def main(life, *acknowledged):
    async with Engine("state.db", dag) as engine, asyncio.TaskGroup() as followers:
        if life == "last":
            print({await (await engine.get_run(dag, run_id)).result("step__2") for run_id in acknowledged})
            return
        for number in range(100_000):
            run = await engine.trigger(dag, run_id=f"{life}-{number}")
            print(run.run_id)
            followers.create_task(follow(run))

asyncio.run(main(*sys.argv[1:]))
"""


def test_no_acknowledged_run_is_lost_and_no_finished_task_repeats(tmp_path):
    acknowledged = []
    for life, runs in enumerate([40, 1, 90, 15]):
        with program(tmp_path, STREAM, life) as process:
            acknowledged += [process.stdout.readline().strip() for _ in range(runs)]
            process.kill()
            acknowledged += [line.strip() for line in process.stdout if line.endswith("\n")]
    with program(tmp_path, STREAM, "last", *acknowledged) as process:
        assert process.stdout.read() == "{3}\n"

    finished, starts = set(), Counter()
    for line in (tmp_path / "notes").read_text().splitlines():
        event, instance = line.split(" ", 1)
        assert instance not in finished, f"{instance} ran again after its result was given out"
        if event == "seen":
            finished.add(instance)
        else:
            starts[instance] += 1
    assert finished
    assert max(starts.values()) > 1, "no kill cut a try off, so this showed nothing"


HOLDER = """
with DAG("dag") as dag:
    command = "test -e pids || { sleep 60 & echo $$ $! > pids; wait; }"
    BashOperator(task_id="hold", bash_command=command, pool="one", cwd=os.getcwd(), on_interrupt=sys.argv[2])

async def main():
    async with Engine("state.db", dag, pools={"one": 1}) as engine:
        await (await engine.trigger(dag, run_id=sys.argv[1])).wait()
        for run_id in ("first", "second"):
            run = await engine.get_run(dag, run_id)
            print((await run.wait()).state, *[one.state for one in await run.tries("hold")])

asyncio.run(main())
"""


def kill_the_holder(folder, on_interrupt):
    pids = folder / "pids"
    with program(folder, HOLDER, "first", on_interrupt) as process:
        eventually(lambda: pids.exists() and pids.read_text().endswith("\n"))
        os.kill(process.pid, signal.SIGKILL)
    eventually(lambda: not any(is_alive(int(pid)) for pid in pids.read_text().split()))
    with program(folder, HOLDER, "second", on_interrupt) as process:
        return process.stdout.read().splitlines()


def test_children_die_with_the_engine_and_the_try_runs_again_for_free(tmp_path):
    assert kill_the_holder(tmp_path, "retry") == ["success interrupted success", "success success"]


def test_a_crash_can_be_made_to_spend_the_try_and_still_frees_its_slot(tmp_path):
    assert kill_the_holder(tmp_path, "fail") == ["failed failed", "success success"]
