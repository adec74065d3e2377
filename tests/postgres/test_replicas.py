"""Three replicas under load, each a process with a temporary folder of its own, as if on its own machine."""

import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

import pytest

from downwind import Engine
from support import until

REPLICA = """
import asyncio, itertools, os, sys
from downwind import DAG, Engine, StoreError, task

url, name = sys.argv[1:]
notes = os.open("notes", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

def note(*words):
    os.write(notes, " ".join([name, *map(str, words)]).encode() + b"\\n")

with DAG("dag") as dag:
    @task
    async def step(ti, value=0):
        note("start", ti.run_id, ti.task_id, ti.try_number)
        print("ran on", name)
        await asyncio.sleep(0.01)
        return value + 1

    step(value=step())

async def submit(engine, numbers):
    while not os.path.exists("enough"):
        try:
            run = await engine.trigger(dag, run_id=f"{name}-{next(numbers)}")
            note("acknowledged", run.run_id)
            for task_id in dag.task_ids:
                await run.result(task_id)
                note("seen", run.run_id, task_id)
        except StoreError:
            await asyncio.sleep(0.05)

async def main():
    numbers = itertools.count()
    async with Engine(url, dag, capture_output=True) as engine:
        await asyncio.gather(*(submit(engine, numbers) for _ in range(4)))
        note("done")
        await asyncio.Future()

asyncio.run(main())
"""


class Cluster:
    def __init__(self, folder, url, stack):
        self._folder, self._url, self._stack = folder, url, stack
        self.replicas = {}
        (folder / "replica.py").write_text(REPLICA)
        (folder / "notes").touch()

    def start(self, name, machine=None, lease_seconds=2):
        temporary = self._folder / (machine or name)
        temporary.mkdir(exist_ok=True)
        command = [sys.executable, "replica.py", f"{self._url}&lease_seconds={lease_seconds}", name]
        environment = os.environ | {"TMPDIR": str(temporary)}
        self.replicas[name] = process = subprocess.Popen(command, cwd=self._folder, env=environment)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)

    def notes(self, event):
        lines = (line.split() for line in (self._folder / "notes").read_text().split("\n")[:-1])
        return [(name, kind, *rest) for name, kind, *rest in lines if kind in event.split()]

    def leader(self):
        return self.notes("start")[-1][0]

    def kill(self, name):
        process = self.replicas.pop(name)
        process.kill()
        process.wait()

    async def progress(self, names=None):
        """Wait until each replica has had more runs acknowledged, and has seen them end."""
        before = len(self.notes("seen"))

        def has_progressed():
            seen = Counter(name for name, *_ in self.notes("seen")[before:])
            return all(seen[name] > 20 for name in names or self.replicas)

        await until(has_progressed)

    async def check(self, excused=()):
        (self._folder / "enough").touch()
        await until(lambda: {name for name, _ in self.notes("done")} >= self.replicas.keys())
        finished, tries = set(), Counter()
        for note in self.notes("start seen"):
            _, event, run_id, task_id, *number = note
            if event == "seen":
                finished.add((run_id, task_id))
            elif note not in excused:
                assert (run_id, task_id) not in finished, "it ran again after its result was given out"
                tries[run_id, task_id, *number] += 1
        assert set(tries.values()) == {1}, "two leaders started the same try"

        async with Engine(self._url) as newcomer:
            for _, _, run_id in self.notes("acknowledged"):
                run = await newcomer.get_run("dag", run_id)
                assert await run.result("step__1") == 2
            name, _, run_id, task_id, number = self.notes("start")[-1]
            run = await newcomer.get_run("dag", run_id)
            assert f"ran on {name}" in await run.log(task_id, try_number=int(number))


@pytest.fixture
def cluster(tmp_path, db):
    with ExitStack() as stack:
        yield Cluster(tmp_path, db, stack)


@pytest.fixture
async def three(cluster):
    for name in "abc":
        cluster.start(name)
    await cluster.progress()
    return cluster


async def test_the_leader_is_killed(three):
    three.kill(three.leader())
    await three.progress()
    await three.check()


async def test_the_leader_is_frozen_and_thawed(three):
    frozen = three.leader()
    three.replicas[frozen].send_signal(signal.SIGSTOP)
    await three.progress(three.replicas.keys() - {frozen})
    assert three.leader() != frozen
    starts = len(three.notes("start"))
    three.replicas[frozen].send_signal(signal.SIGCONT)
    await three.progress()
    # No check can stop the one body that the process was already stepping into.
    late = [note for note in three.notes("start")[starts:] if note[0] == frozen]
    assert len(late) <= 1
    await three.check(excused=late)


@pytest.mark.parametrize("mode", ["fast", "immediate"])
async def test_the_database_restarts(three, postgres, mode):
    postgres.stop(mode)
    postgres.start()
    await three.progress()
    await three.check()


async def test_a_leader_that_died_on_this_machine_is_not_waited_for(cluster):
    cluster.start("a", machine="shared", lease_seconds=3600)
    await cluster.progress()
    cluster.kill("a")
    cluster.start("b", machine="shared")
    await cluster.progress()
    await cluster.check()
