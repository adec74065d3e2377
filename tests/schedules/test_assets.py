import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from downwind import (
    DAG,
    Asset,
    AssetAlias,
    AssetOrTimeSchedule,
    Conflict,
    CronTriggerTimetable,
    EmptyOperator,
    UnstorableValue,
    task,
)

A, B, C = Asset("a"), Asset("b"), Asset("s3://bucket/c")
START = datetime(2030, 1, 1, tzinfo=UTC)


def listener(runs, schedule, dag_id="listener", takes=0, **options):
    """A DAG that notes the payloads that each run consumed."""
    with DAG(dag_id, schedule=schedule, **options) as dag:

        @task
        async def consume(triggering_asset_events):
            await asyncio.sleep(takes)
            runs.append([event.extra for events in triggering_asset_events.values() for event in events])

        consume()
    return dag


async def post(engine, asset, payload, **options):
    await engine.post_event(asset, payload, **options)
    await engine.settle()


async def test_a_task_that_succeeds_starts_each_listener(virtual_engine):
    first, second = [], []
    with DAG("producer") as producer:

        @task(outlets=[A])
        def write(outlet_events, params):
            outlet_events[A].extra = {"rows": 1 / params["n"]}

        write()
    engine = await virtual_engine(producer, listener(first, [A]), listener(second, A | B, "other"))
    await engine.run(producer, {"n": 0})
    await engine.run(producer, {"n": 1})
    await engine.settle()
    assert first == second == [[{"rows": 1.0}]]


async def test_an_event_names_its_source(virtual_engine):
    sources = []
    with DAG("producer") as producer:
        EmptyOperator(task_id="done", outlets=[C])
    with DAG("listener", schedule=C) as dag:

        @task
        def read(triggering_asset_events, dag_run):
            [event] = triggering_asset_events[C]
            sources.append((event.source_dag_id, event.source_run_id, event.source_task_id, dag_run.run_type))

        read()
    engine = await virtual_engine(producer, dag)
    await engine.run(producer, run_id="7")
    await engine.settle()
    assert sources == [("producer", "7", "done", "asset_triggered")]


async def test_conditions_wait_for_all_or_any(virtual_engine):
    both, nested = [], []
    engine = await virtual_engine(listener(both, [A, B]), listener(nested, (A & B) | C, "nested"))
    await post(engine, A, 1)
    await post(engine, A, 2)
    await engine.crash()
    assert both == nested == []
    assert (await engine.dag_status("listener")).held == "There is no new event for b."
    await post(engine, "s3://bucket/c", 3)
    await post(engine, B, 4)
    assert (both, nested) == ([[1, 2, 4]], [[1, 2, 3]])


async def test_events_that_arrive_at_the_run_limit_are_all_handled_afterwards(virtual_engine):
    runs = []
    engine = await virtual_engine(listener(runs, [A], takes=60, max_active_runs=1))
    for payload in range(4):
        await post(engine, A, payload)
    await engine.crash()
    await engine.advance(1000)
    assert runs == [[0], [1, 2, 3]]


async def test_events_wait_for_a_dag_that_is_paused_or_not_loaded(virtual_engine):
    runs = []
    dag = listener(runs, [A])
    engine = await virtual_engine()
    await post(engine, A, "before it listened")
    await engine.restart(dags=[dag])
    await engine.pause(dag)
    await post(engine, A, 1)
    await engine.restart(dags=[])
    await post(engine, A, 2)
    await engine.unpause(dag)
    await engine.restart(dags=[dag])
    assert runs == [[1, 2]]


async def test_each_of_many_events_is_consumed_once(virtual_engine):
    runs = []
    engine = await virtual_engine(listener(runs, A | B))

    async def poster(asset, numbers):
        for number in numbers:
            await engine.post_event(asset, number, key=str(number))

    await asyncio.gather(poster(A, range(50)), poster(A, range(50)), poster(B, range(50, 100)))
    await engine.settle()
    assert sorted(payload for run in runs for payload in run) == list(range(100))


async def test_a_key_makes_posting_safe_to_repeat(virtual_engine):
    runs = []
    engine = await virtual_engine(listener(runs, [A]))
    first = await engine.post_event(A, {"id": (1, 2)}, key="k")
    await engine.restart()
    assert await engine.post_event("a", {"id": (1, 2)}, key="k") == first
    with pytest.raises(Conflict, match="another payload"):
        await engine.post_event(A, {"id": 3}, key="k")
    with pytest.raises(Conflict, match="another payload"):
        await engine.post_event(A, {"id": (True, 2)}, key="k")
    with pytest.raises(UnstorableValue):
        await engine.post_event(A, object())
    await engine.settle()
    assert runs == [[{"id": (1, 2)}]]


async def test_asset_or_time_runs_on_both(virtual_engine):
    runs = []
    schedule = AssetOrTimeSchedule(timetable=CronTriggerTimetable("0 12 * * *"), assets=[A])
    engine = await virtual_engine(listener(runs, schedule, start_date=START), now=START)
    await post(engine, A, 1)
    await engine.advance(timedelta(days=1))
    assert runs == [[1], []]


async def test_an_alias_lets_the_task_choose_the_asset(virtual_engine):
    by_asset, by_alias, alias = [], [], AssetAlias("exports")
    with DAG("producer") as producer:

        @task(outlets=[alias])
        async def write(outlet_events):
            outlet_events[alias].add(B, extra=5)

        write()
    engine = await virtual_engine(producer, listener(by_asset, [B]), listener(by_alias, [alias], "other"))
    await engine.run(producer)
    await engine.settle()
    assert by_asset == by_alias == [[5]]
