import asyncio
import threading
from collections import Counter
from itertools import pairwise

import pytest

from downwind import DAG, Pool, task
from support import until


class Gate:
    """A body that stays running until the gate opens, and counts how many do so at once."""

    def __init__(self):
        self.open = asyncio.Event()
        self.entered = []
        self.inside = Counter()
        self.most = 0

    async def __call__(self, item=None, ti=None):
        self.entered.append((ti.run_id, ti.task_id))
        self.inside[ti.run_id] += 1
        self.most = max(self.most, self.inside.total())
        await self.open.wait()
        await asyncio.sleep(0)
        self.inside[ti.run_id] -= 1


@pytest.mark.parametrize(
    ("dag_options", "task_options", "engine_options", "most"),
    [
        ({}, {}, {}, 12),
        ({}, {"pool": "db"}, {"pools": {"db": 5}}, 5),
        ({}, {"pool": "db", "pool_slots": 2}, {"pools": {"db": 5}}, 2),
        ({}, {"max_active_tis_per_dag": 3}, {}, 3),
        ({}, {"max_active_tis_per_dagrun": 2}, {}, 6),
        ({"max_active_tasks": 7}, {}, {}, 7),
        ({"max_active_runs": 2}, {}, {}, 8),
        ({}, {}, {"max_coroutines": 4}, 4),
    ],
)
async def test_a_limit_is_reached_and_never_passed(start, dag_options, task_options, engine_options, most):
    gate = Gate()
    with DAG("dag", **dag_options) as dag:
        task(gate, task_id="work", **task_options).expand(item=range(4))
    engine = await start(dag, **engine_options)
    runs = [await engine.trigger(dag) for _ in range(3)]
    await until(lambda: gate.most >= most)
    assert (await engine.stats()).tasks["running"] == most
    gate.open.set()
    assert [(await run.wait()).state for run in runs] == ["success"] * 3
    assert gate.most == most


async def test_higher_priority_starts_first(run_dag):
    gate = Gate()
    gate.open.set()
    with DAG("dag", default_args={"pool": "one"}) as dag:
        for weight in (1, 9, 5):
            task(gate, task_id=f"p{weight}", priority_weight=weight)()
    await run_dag(dag, pools={"one": 1})
    assert [task_id for _, task_id in gate.entered] == ["p9", "p5", "p1"]


async def test_a_busy_pool_does_not_starve_an_idle_one(start):
    urgent, casual = Gate(), Gate()
    with DAG("dag") as dag:
        task(urgent, task_id="urgent", pool="small", priority_weight=100).expand(item=range(1000))
        task(casual, task_id="casual", pool="large").expand(item=range(100))
    await (await start(dag, pools={"small": 2, "large": 100})).trigger(dag)
    await until(lambda: casual.most == 100)
    assert urgent.most == 2


async def test_a_rate_limited_pool_spaces_its_starts(start):
    with DAG("dag") as dag:
        task(lambda item, ti: ti.start_date, task_id="call", pool="api").expand(item=range(6))
    run = await (await start(dag, pools={"api": Pool(rate=25)})).trigger(dag)
    starts = sorted(await run.result("call"))
    assert min((later - earlier).total_seconds() for earlier, later in pairwise(starts)) >= 0.034


async def test_a_pool_can_be_resized_while_in_use(start):
    gate = Gate()
    with DAG("dag") as dag:
        task(gate, task_id="work", pool="db").expand(item=range(4))
    engine = await start(dag, pools={"db": 0})
    await engine.trigger(dag)
    assert gate.entered == []
    await engine.set_pool("db", 3)
    await until(lambda: gate.most == 3)


async def test_cleared_runs_wait_their_turn_oldest_first(start):
    gate = Gate()
    gate.open.set()
    with DAG("dag", max_active_runs=2) as dag:
        task(gate, task_id="work")()
    engine = await start(dag)
    runs = [await engine.trigger(dag, run_id=str(number)) for number in range(5)]
    await asyncio.gather(*(run.wait() for run in runs))
    gate.open.clear()
    gate.entered.clear()

    await asyncio.gather(*(runs[number].clear() for number in (0, 1, 4, 3, 2)))
    await until(lambda: len(gate.entered) == 2)
    assert (await engine.stats()).runs == {"queued": 3, "running": 2}
    gate.open.set()
    await asyncio.gather(*(run.wait() for run in runs))
    assert ([run_id for run_id, _ in gate.entered], gate.most) == (list("01234"), 2)


async def test_blocking_hooks_of_async_tasks_keep_to_max_threads(run_dag):
    threads, pair = set(), threading.Barrier(2)

    def hook(context):
        threads.add(threading.get_ident())
        pair.wait(60)

    with DAG("d") as dag:

        @task(pre_execute=hook)
        async def work(item):
            pass

        work.expand(item=range(40))
    assert (await run_dag(dag, max_threads=2)).state == "success"
    assert len(threads) == 2
