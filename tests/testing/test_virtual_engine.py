import asyncio
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from downwind import DAG, EmptyOperator, InvalidInput, NotFound, task
from downwind.testing import run_dag
from downwind_sensors import SignalSensor
from support import results, states

MINUTE = timedelta(minutes=1)


def fails_once(**options):
    with DAG("flaky") as dag:

        @task(retries=1, **options)
        def load(ti=None):
            if ti.try_number == 1:
                raise ConnectionError
            return "loaded"

        load()
    return dag


def sleeper(seconds, **options):
    with DAG("sleepy") as dag:

        @task(**options)
        async def nap():
            await asyncio.gather(asyncio.sleep(seconds), asyncio.sleep(seconds / 2))

        nap()
    return dag


async def test_a_retry_delay_survives_a_crash(virtual_engine):
    engine = await virtual_engine(fails_once(retry_delay=5 * MINUTE))
    run = await engine.trigger("flaky")
    await engine.advance(3 * MINUTE)
    await engine.crash(down_for=MINUTE)
    assert states(await run.report()) == {"load": "up_for_retry"}
    await engine.advance(MINUTE)
    assert results(await run.report()) == {"load": "loaded"}


async def test_a_sleep_in_a_task_takes_virtual_time(virtual_engine):
    start = datetime(2024, 3, 1, tzinfo=UTC)
    engine = await virtual_engine(sleeper(3600), now=start)
    report = await engine.run("sleepy")
    assert (report.state, report.ended, engine.now) == ("success", start + 60 * MINUTE, start + 60 * MINUTE)


async def test_a_timeout_cuts_a_sleep_short(virtual_engine):
    engine = await virtual_engine(sleeper(3600, execution_timeout=MINUTE))
    [nap] = (await engine.run("sleepy")).tasks
    assert (nap.state, nap.duration) == ("failed", 60)


@pytest.mark.parametrize(("how", "why"), [("crash", "The process died"), ("restart", "The engine stopped")])
async def test_a_try_that_is_cut_off_runs_again(virtual_engine, how, why):
    engine = await virtual_engine(sleeper(3600))
    run = await engine.trigger("sleepy")
    await getattr(engine, how)()
    await engine.finish(run)
    first, second = await run.tries("nap")
    assert (first.state, second.state) == ("interrupted", "success")
    assert first.error.startswith(why)


async def test_time_stands_still_for_real_work(virtual_engine):
    with DAG("slow") as dag:
        task(execution_timeout=1, task_id="work")(lambda: time.sleep(0.05))()
    engine = await virtual_engine(dag)
    assert (await engine.run(dag)).state == "success"


async def test_time_moves_on_without_a_task_that_hangs(virtual_engine):
    with DAG("hung") as dag:

        @task(execution_timeout=MINUTE)
        async def hang():
            await asyncio.Event().wait()

        hang()
    engine = await virtual_engine(dag, patience=0.01)
    assert (await engine.run(dag)).state == "failed"


async def test_a_run_that_cannot_end_says_where_it_is(virtual_engine):
    engine = await virtual_engine(fails_once(retry_delay=timedelta(days=2)))
    with pytest.raises(AssertionError, match="load is up_for_retry"):
        await engine.finish(await engine.trigger("flaky"), within=timedelta(days=1))
    with pytest.raises(InvalidInput, match="cannot go back"):
        await engine.advance(engine.now - MINUTE)


def test_results_can_be_replaced():
    with DAG("etl") as dag:

        @task
        def extract() -> dict[str, int]:
            raise ConnectionError

        @task
        def files():
            raise ConnectionError

        @task
        def size(name, rows):
            raise ConnectionError

        @task.branch
        def choose():
            return "left"

        size.partial(rows=extract()["rows"]).expand(name=files())
        choose() >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")]

    replace = {
        "extract": {"rows": 3},
        "files": ["a", "b"],
        "size": lambda context: context["ti"].map_index,
        "choose": "right",
    }
    report = run_dag(dag, replace=replace)
    assert report.state == "success"
    assert (results(report)["size[1]"], states(report)["left"]) == (1, "skipped")


def test_a_replacement_can_raise_and_must_name_a_task():
    [load] = run_dag(fails_once(), replace={"load": TimeoutError("slow")}).tasks
    assert (load.state, load.tries, load.error) == ("failed", 2, "TimeoutError: slow")
    with pytest.raises(NotFound, match="Did you mean 'load'"):
        run_dag(fails_once(), replace={"lod": 1})


async def test_a_month_of_schedules_retries_timeouts_and_a_crash(virtual_engine):
    start, ends = datetime(2024, 3, 1, tzinfo=UTC), Counter()
    with DAG("daily", schedule="@daily", start_date=start, catchup=True) as dag:

        @task(retries=2, retry_delay=60 * MINUTE)
        def fetch(ti):
            if ti.try_number < 3:
                raise ConnectionError

        @task(trigger_rule="all_done")
        async def count(ti):
            ends[ti.xcom_pull("confirmed") or "timed out"] += 1

        fetch() >> SignalSensor(task_id="confirmed", key="{{ ds }}", timeout=360 * MINUTE) >> count()

    engine = await virtual_engine(dag, now=start)
    await engine.signal("2024-03-20", "confirmed")
    await engine.advance(timedelta(days=10, minutes=90))
    await engine.crash(down_for=timedelta(days=3))
    await engine.advance(datetime(2024, 4, 1, 12, tzinfo=UTC))
    assert ends == {"confirmed": 1, "timed out": 30}
