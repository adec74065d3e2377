import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from downwind import DAG, EmptyOperator, task
from support import states

START = datetime(2030, 1, 1, tzinfo=UTC)
DAY = timedelta(days=1)


def daily(**options):
    return DAG("d", schedule="@daily", start_date=START, catchup=True, **options)


def loader(done, failing, **options):
    @task(**options)
    async def load(ds, item=None):
        await asyncio.sleep(10)
        if ds in failing:
            raise ConnectionError
        done.append(ds[-1])

    return load


async def day(engine, number):
    return await engine.get_run("d", f"scheduled__2030-01-0{number}T00:00:00+00:00")


@pytest.mark.parametrize("limit", [None, 1, 2])
@pytest.mark.parametrize("restart", [False, True])
async def test_a_failure_holds_later_runs_until_it_is_repaired(virtual_engine, limit, restart):
    done, failing = [], {"2030-01-02"}
    with daily(max_active_runs=limit) as dag:
        loader(done, failing, depends_on_past=True)()
    engine = await virtual_engine(dag, now=START + 5 * DAY)
    await engine.advance(100)
    if restart:
        await engine.crash()
    assert done == ["1"]
    assert states(await (await day(engine, 3)).report()) == {"load": "none"}
    failing.clear()
    await (await day(engine, 2)).clear("load")
    await engine.advance(100)
    assert done == list("12345")


async def test_a_run_gives_up_its_place_only_once_its_other_tasks_are_done(virtual_engine):
    done, failing = [], {"2030-01-01"}
    with daily(max_active_runs=1) as dag:
        loader(done, failing, depends_on_past=True)()

        @task
        async def slow(ds):
            await asyncio.sleep(100)
            done.append(f"slow {ds[-1]}")

        slow()
    engine = await virtual_engine(dag, now=START + 2 * DAY)
    await engine.advance(150)
    failing.clear()
    await (await day(engine, 1)).clear("load")
    await engine.advance(100)
    assert done == ["slow 1", "slow 2", "1", "2"]


async def test_a_held_run_lets_a_backfill_of_older_runs_through(virtual_engine):
    done, failing = [], {"2030-01-02"}
    with daily(max_active_runs=1) as dag:
        loader(done, failing, depends_on_past=True)()
    engine = await virtual_engine(dag, now=START + 3 * DAY)
    await engine.advance(100)
    failing.clear()
    await engine.backfill(dag, START, START + DAY, reprocess="completed")
    await engine.advance(100)
    assert done == list("1123")


async def test_marking_the_past_lets_the_next_run_go(virtual_engine):
    done = []
    with daily() as dag:
        loader(done, {"2030-01-01"}, depends_on_past=True)()
    engine = await virtual_engine(dag, now=START + 2 * DAY)
    await engine.advance(100)
    await (await day(engine, 1)).mark("load", "skipped")
    await engine.advance(100)
    assert done == ["2"]


async def test_wait_for_downstream_waits_for_the_previous_runs_next_task(virtual_engine):
    done = []
    with daily() as dag:

        @task(wait_for_downstream=True)
        async def fetch(ds):
            done.append(f"fetch {ds[-1]}")

        fetch() >> loader(done, ())()
    engine = await virtual_engine(dag, now=START + 2 * DAY)
    await engine.advance(100)
    assert done == ["fetch 1", "1", "fetch 2", "2"]


async def test_a_mapped_task_waits_for_all_of_its_past(virtual_engine):
    done = []
    with daily() as dag:
        loader(done, (), depends_on_past=True, max_active_tis_per_dagrun=1).expand(item=[1, 2, 3])
    engine = await virtual_engine(dag, now=START + 3 * DAY)
    await engine.advance(100)
    assert done == list("111222333")


async def test_a_failed_manual_run_does_not_hold_the_schedule(virtual_engine):
    done = []
    with daily() as dag:
        loader(done, {"2029-12-31"}, depends_on_past=True)()
    engine = await virtual_engine(dag, now=START)
    assert (await engine.run(dag, logical_date=START - DAY)).state == "failed"
    await engine.advance(1.5 * DAY)
    assert done == ["1"]


async def test_runs_without_dates_go_in_the_order_of_their_triggers(virtual_engine):
    order = []
    with DAG("d") as dag:

        @task(depends_on_past=True)
        async def step(params):
            await asyncio.sleep(params["takes"])
            order.append(params["takes"])

        step()
    engine = await virtual_engine(dag)
    for takes in (30, 20, 10):
        await engine.trigger(dag, {"takes": takes})
    await engine.advance(100)
    assert order == [30, 20, 10]


async def test_a_new_task_has_no_past_to_wait_for(virtual_engine):
    done = []
    with daily() as old:
        EmptyOperator(task_id="other")
    with daily() as new:
        loader(done, (), depends_on_past=True)()
    engine = await virtual_engine(old, now=START + DAY)
    await engine.restart(DAY, dags=[new])
    await engine.advance(100)
    assert done == ["2"]


async def test_a_task_is_skipped_outside_its_own_dates(virtual_engine):
    done = []
    with daily() as dag:
        loader(done, (), start_date=START + DAY, end_date=START + 2 * DAY)()
        EmptyOperator(task_id="always")
    engine = await virtual_engine(dag, now=START + 4 * DAY)
    await engine.advance(100)
    assert done == ["2", "3"]
    assert states(await (await day(engine, 4)).report()) == {"load": "skipped", "always": "success"}
