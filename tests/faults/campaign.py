"""Kills workers at random while they trigger and run DAGs on one store, and then checks the promises.

python tests/faults/campaign.py [--kills 1000] [--seed 0]
"""

import argparse
import asyncio
import json
import logging
import os
import random
import signal
import sqlite3
import tempfile
import time
import traceback
from collections import Counter
from contextlib import closing
from itertools import count
from pathlib import Path

import psutil  # noqa: F401  (imported once here, not by every worker)

from downwind import DAG, Engine, check_integrity, task
from downwind_operators import BashOperator
from downwind_sensors import SignalSensor

WORKERS = 3
CALLERS = 3


def note(*words):
    """One append is atomic, so the file's order is the order of events across all processes."""
    with open("notes", "a") as notes:
        notes.write(" ".join(map(str, words)) + "\n")


def alive(ti):
    note("alive", ti.run_id, f"{ti.task_id}[{ti.map_index}]", ti.try_number)


def build_dag():
    with DAG("work") as dag:

        @task
        async def split(ti):
            alive(ti)
            return [1, 2]

        @task
        async def on_loop(number, ti):
            for _ in range(3):
                alive(ti)
                await asyncio.sleep(0.003)
            return number * 10

        @task
        def in_thread(numbers, ti):
            for _ in range(3):
                alive(ti)
                time.sleep(0.003)
            return sum(numbers)

        in_child = BashOperator(
            task_id="in_child",
            bash_command="for n in 1 2 3; do echo alive $RUN 'in_child[-1]' $TRY >> notes; sleep 0.003; done",
            env={"RUN": "{{ run_id }}", "TRY": "{{ ti.try_number }}"},
            append_env=True,
            cwd=os.getcwd(),
        )
        signalled = SignalSensor(task_id="signalled", key="{{ dag_run.conf.token }}")
        [in_thread(on_loop.expand(number=split())), in_child] >> signalled
    return dag


async def call(engine, name):
    for number in count():
        token = f"{name}-{number}"
        await engine.signal(token, token)
        # With no run id, only the engine can keep a repeated command from making a second run.
        run = await engine.trigger("work", {"token": token})
        note("acknowledged", run.run_id, token)
        for task_id in ("split", "in_thread", "in_child"):
            await run.result(task_id)
            note("finished", run.run_id, f"{task_id}[-1]")
        await run.wait()


async def work(name):
    async with Engine("state.db", build_dag()) as engine, asyncio.TaskGroup() as callers:
        for number in range(CALLERS):
            callers.create_task(call(engine, f"{name}.{number}"))
        while not engine.is_leader:
            await asyncio.sleep(0.005)
        Path(f"leader-{os.getpid()}").touch()


def fork(function):
    """Far quicker than a new interpreter, so that kills land in the engine rather than in imports."""
    if pid := os.fork():
        return pid
    try:
        function()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def kill_at_random(kills, chance):
    names, leaders_killed = count(), 0

    def start():
        name = next(names)
        return fork(lambda: asyncio.run(work(name)))

    workers = [start() for _ in range(WORKERS)]
    try:
        for _ in range(kills):
            # Some kills come in the middle of a start or a takeover; the rest wait until work is flowing.
            if chance.random() < 0.6:
                wait_for_progress()
            time.sleep(chance.uniform(0, 0.08))
            leaders = [pid for pid in workers if Path(f"leader-{pid}").exists()]
            victim = leaders[0] if leaders and chance.random() < 0.6 else chance.choice(workers)
            workers.remove(victim)
            os.kill(victim, signal.SIGKILL)
            assert os.waitpid(victim, 0)[1] == signal.SIGKILL, "a worker failed by itself"
            leaders_killed += victim in leaders
            Path(f"leader-{victim}").unlink(missing_ok=True)
            workers.append(start())
    finally:
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    return leaders_killed


def wait_for_progress():
    deadline = time.monotonic() + 60
    with open("notes") as notes:
        notes.seek(0, os.SEEK_END)
        while "finished" not in notes.read():
            assert time.monotonic() < deadline, "no engine is making progress"
            time.sleep(0.005)


async def check_the_store(acknowledged):
    with closing(sqlite3.connect("state.db")) as store:
        stored = dict(store.execute("SELECT run_id, conf ->> 'token' FROM runs"))
    assert acknowledged.items() <= stored.items(), "an acknowledged run was lost"
    assert len(set(stored.values())) == len(stored), "a trigger was applied twice"
    last_tries = {}
    async with Engine("state.db", build_dag()) as engine:
        for run_id, token in stored.items():
            run = await engine.get_run("work", run_id)
            report = await run.wait()
            assert report.state == "success", report.to_json()
            assert (await run.result("in_thread"), await run.result("signalled")) == (30, token)
            last_tries |= {(run_id, f"{t.task_id}[{t.map_index}]"): t.tries for t in report.tasks}
    assert check_integrity("state.db") == []
    return last_tries


def check_the_notes(notes, last_tries):
    finished, latest_try = set(), Counter()
    for event, run_id, instance, *rest in notes:
        key = (run_id, instance)
        if event == "finished":
            finished.add(key)
        elif event == "alive":
            assert key not in finished, f"{key} ran after its result was given out"
            assert int(rest[0]) >= latest_try[key], f"two tries of {key} overlapped"
            latest_try[key] = int(rest[0])
    assert all(last_tries[key] == number for key, number in latest_try.items()), "a try was not recorded"
    return sum(number > 1 for number in latest_try.values())


def read_notes():
    return [line.split() for line in Path("notes").read_text().splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("notes").touch()
        leaders = kill_at_random(arguments.kills, random.Random(arguments.seed))
        acknowledged = {words[1]: words[2] for words in read_notes() if words[0] == "acknowledged"}
        last_tries = asyncio.run(check_the_store(acknowledged))
        cut_off = check_the_notes(read_notes(), last_tries)
    print(
        json.dumps(
            {"kills": arguments.kills, "leaders": leaders, "runs": len(acknowledged), "cut_off": cut_off}
        )
    )


if __name__ == "__main__":
    main()
