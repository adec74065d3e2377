"""Broken connections, lost leases and restarts, with every engine in this process."""

import asyncio
import time
from contextlib import AsyncExitStack

import pytest

from downwind import DAG, Engine, StoreError, task
from downwind.plugin import LeadLost, Query
from downwind.runtime.attempt import Attempt
from downwind_postgres import PostgresStore, lease
from support import until, until_state

COUNT_UP = [Query("UPDATE assets SET latest_event = latest_event + 1")]
COUNT = Query("SELECT latest_event FROM assets")


@pytest.fixture
async def opened():
    async with AsyncExitStack() as stack:

        async def opened(url):
            store = PostgresStore(url)
            stack.push_async_callback(store.close)
            await until(store.try_lead)
            await store.open()
            await store.commit([Query("INSERT INTO assets VALUES ('count', 0) ON CONFLICT DO NOTHING")])
            return store

        yield opened


@pytest.fixture
def as_superuser(postgres, db):
    database, schema = db.rpartition("/")[2].split("?schema=")
    return lambda sql: postgres.psql(f"SET search_path = {schema}; {sql}", database)


def gated(gate, events, name):
    with DAG("gated") as dag:

        @task
        async def wait():
            events.append(f"{name} began")
            try:
                await gate.wait()
            finally:
                events.append(f"{name} ended")

        wait()
    return dag


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_commit_whose_answer_is_lost_applies_once(db, network, opened, when):
    store = await opened(network.through(db))
    for count in (1, 2):
        network.cut_at_commit = when
        await store.commit(COUNT_UP)
        assert network.cut_at_commit is None
        assert await store.read(COUNT) == [[(count,)]]


async def test_the_fence_stops_a_leader_that_thinks_its_lease_is_good(db, opened, as_superuser):
    deposed = await opened(f"{db}&lease_seconds=3600")
    as_superuser(
        "UPDATE downwind_lease SET expires = now(); "
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE 'downwind % lock'"
    )
    heir = await opened(db)
    assert deposed.leads()
    with pytest.raises(LeadLost):
        await deposed.commit(COUNT_UP)
    await deposed.lost()
    await deposed.close()
    await heir.commit(COUNT_UP)
    assert await heir.read(COUNT) == [[(1,)]]


async def test_a_server_that_has_lost_commits_ends_the_lead(db, opened, as_superuser):
    store = await opened(db)
    as_superuser("UPDATE downwind_fences SET commits = commits - 1")  # as when a lagging standby is promoted
    with pytest.raises(LeadLost, match="lost commits"):
        await store.commit(COUNT_UP)


async def test_a_leader_cut_off_in_a_transaction_holds_up_nobody_for_long(db, network, opened):
    def writes():
        yield COUNT_UP[0]
        network.is_up = False

    with pytest.raises(LeadLost, match="lease ran out"):
        await (await opened(network.through(f"{db}&lease_seconds=2"))).commit(writes())
    heir = await opened(db)
    await heir.commit(COUNT_UP)
    assert await heir.read(COUNT) == [[(1,)]]


async def test_a_leader_that_is_cut_off_stops_its_task_before_another_starts_it(db, network, start):
    gate, events = asyncio.Event(), []
    url = network.through(f"{db}&lease_seconds=2&connect_timeout=1")
    async with Engine(url, gated(gate, events, "first"), drain_seconds=3600) as first:
        second = await start(gated(gate, events, "second"))
        run = await first.trigger("gated")
        waiting = asyncio.create_task(run.wait())
        await until(lambda: events)
        network.is_up = False
        await until(lambda: "second began" in events)
        assert events == ["first began", "first ended", "second began"]
        network.is_up = True
        gate.set()
        assert (await waiting).state == "success"
        assert (first.is_leader, second.is_leader) == (False, True)


@pytest.mark.parametrize(("executor", "last_step"), [(None, "__init__"), ("process", "got_worker")])
async def test_a_start_that_was_committed_just_before_a_freeze_is_not_acted_on(
    start, tmp_path, monkeypatch, executor, last_step
):
    with DAG("dag") as dag:

        @task(executor=executor)
        async def note(ti):
            (tmp_path / f"try {ti.try_number}").touch()

        note()
    engine = await start(dag)
    step, clock = getattr(Attempt, last_step), lease._now

    def step_and_freeze(*arguments):
        step(*arguments)
        monkeypatch.setattr(lease, "_now", lambda: clock() + 3600)

    monkeypatch.setattr(Attempt, last_step, step_and_freeze)
    run = await engine.trigger(dag)
    assert (await run.wait()).state == "success"
    assert [attempt.state for attempt in await run.tries("note")] == ["interrupted", "success"]
    assert [file.name for file in tmp_path.glob("try *")] == ["try 2"]


async def test_a_blocked_loop_does_not_cost_the_lead(db, opened):
    store = await opened(f"{db}&lease_seconds=2")
    time.sleep(2.2)
    await store.commit(COUNT_UP)
    assert store.leads()


async def test_a_restart_within_the_lease_disturbs_nothing(db, postgres, start):
    gate, events = asyncio.Event(), []
    async with Engine(f"{db}&lease_seconds=60", gated(gate, events, "first")) as first:
        second = await start(gated(gate, events, "second"))
        run = await second.trigger("gated")
        await until_state(run, "wait", "running")
        await asyncio.to_thread(postgres.stop, "immediate")
        try:
            calls = asyncio.gather(run.wait(), first.signal("one", 1), second.signal("two", 2))
            gate.set()
        finally:
            await asyncio.to_thread(postgres.start)
        assert (await calls)[0].state == "success"
        assert events == ["first began", "first ended"]
        assert first.is_leader


async def test_a_long_outage_is_reported_and_then_work_goes_on(db, postgres, monkeypatch):
    monkeypatch.setattr("downwind_postgres.store._OUTAGE_LEASES", 0)
    gate, events = asyncio.Event(), []
    async with Engine(f"{db}&lease_seconds=2", gated(gate, events, "only")) as engine:
        run = await engine.trigger("gated")
        await until(lambda: events)
        await asyncio.to_thread(postgres.stop)
        try:
            await until(lambda: "only ended" in events)
            with pytest.raises(StoreError, match="that the server is running"):
                await engine.trigger("gated", run_id="refused")
            assert not await engine.ready()
        finally:
            await asyncio.to_thread(postgres.start)
        gate.set()
        await until(engine.ready)
        assert (await run.wait()).state == "success"


async def test_a_blocking_read_holds_the_loop_only_briefly(db, network, opened, monkeypatch):
    monkeypatch.setattr("downwind_postgres.term._LOOP_READ_SECONDS", 0.01)
    store = await opened(network.through(db))  # the proxy is on this loop, so it cannot answer
    with pytest.raises(StoreError, match="await the call's async form"):
        store.read_now(COUNT)
    assert await asyncio.to_thread(store.read_now, COUNT) == [(0,)]
