"""The disk fills, the store is locked or read-only, and recovery is cut off."""

import asyncio
import os
import sqlite3
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from downwind import DAG, Engine, StoreError, check_integrity, task
from downwind.runtime import recovery
from downwind.store import sqlite
from support import results, until, until_state

pytestmark = pytest.mark.sqlite


def pipeline(gate, calls):
    with DAG("dag") as dag:

        @task
        async def first(ti):
            calls[ti.run_id, "first"] += 1
            await gate.wait()
            return "x" * 200_000

        @task
        async def second(text, ti):
            calls[ti.run_id, "second"] += 1
            return len(text)

        second(first())
    return dag


async def on_the_writer(engine, pragma):
    await engine._store._writer.run(lambda connection: connection.execute(f"PRAGMA {pragma}").fetchall())


@pytest.fixture(params=["full", "read-only", "locked"])
def fault(request, db, monkeypatch):
    """SQLite's own errors, brought about in ways that need no privileges and work for root too."""
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0.01)
    with closing(sqlite3.connect(db, isolation_level=None)) as other:

        async def switch(engine, on):
            if request.param == "full":
                await on_the_writer(engine, f"max_page_count = {1 if on else 2**30}")
            elif request.param == "read-only":
                await on_the_writer(engine, f"query_only = {on}")
            else:
                other.execute("BEGIN IMMEDIATE" if on else "ROLLBACK")

        fix = {"full": "Free some disk", "read-only": "writable", "locked": "has it locked"}[request.param]
        yield SimpleNamespace(switch=switch, fix=fix)


async def test_nothing_starts_while_the_store_fails_and_all_goes_on_afterwards(start, db, fault):
    gate, calls = asyncio.Event(), Counter()
    leader, follower = await start(pipeline(gate, calls)), await start(pipeline(gate, calls))
    run = await follower.trigger("dag", run_id="before")
    await until(lambda: calls)
    await fault.switch(leader, on=True)
    gate.set()
    await until(lambda: leader.metrics.errors["store"] > 1)

    for engine in (leader, follower):
        with pytest.raises(StoreError, match=f"{fault.fix}.*Nothing was changed"):
            await engine.trigger("dag", run_id="during")
        health = await engine.health(60)
        assert (health.live, health.ready) == (True, False) and fault.fix in health.problems[0]
    assert [each.state for each in (await run.report()).tasks] == ["running", "none"]
    assert calls == {("before", "first"): 1}

    await fault.switch(leader, on=False)
    assert results(await run.wait())["second"] == 200_000
    assert (await (await follower.trigger("dag", run_id="after")).wait()).state == "success"
    assert calls == {(run_id, name): 1 for run_id in ("before", "after") for name in ("first", "second")}
    assert check_integrity(db) == []


async def test_an_engine_stops_in_bounded_time_while_the_store_fails(start, db, fault):
    gate, calls = asyncio.Event(), Counter()
    async with Engine(db, pipeline(gate, calls), drain_seconds=0) as engine:
        await engine.trigger("dag", run_id="one")
        await until(lambda: calls)
        await fault.switch(engine, on=True)
        gate.set()
        await until(lambda: engine.metrics.errors["store"])
    if "locked" in fault.fix:
        await fault.switch(None, on=False)
    engine = await start(pipeline(gate, calls))
    assert (await (await engine.get_run("dag", "one")).wait()).state == "success"


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any file")
async def test_a_read_only_file_is_refused_until_it_is_mended(start, db):
    async with Engine(db):
        pass
    db.chmod(0o400)
    with pytest.raises(StoreError, match="writable"):
        await start()
    db.chmod(0o600)
    assert await (await start(pipeline(None, None))).ready()


async def test_a_failure_in_the_middle_of_recovery_changes_nothing(start, db, monkeypatch):
    gate, calls = asyncio.Event(), Counter()
    first, second = await start(pipeline(gate, calls)), await start(pipeline(gate, calls))
    runs = [await second.trigger("dag") for _ in range(5)]
    await until_state(runs[-1], "first", "running")

    read, pages = second._store.read, Counter()

    async def fail_on_the_second_page(*queries):
        if "run_key > ?" in queries[0].sql and queries[0].parameters[0] and not gate.is_set():
            pages["failed"] += 1
            raise StoreError("Disk I/O error.")
        return await read(*queries)

    monkeypatch.setattr(recovery, "_PAGE", 2)
    monkeypatch.setattr(second._store, "read", fail_on_the_second_page)
    waiting = asyncio.create_task(runs[0].wait())
    await first.__aexit__()
    await until(lambda: pages["failed"] > 1)
    with pytest.raises(StoreError, match=r"No engine is leading.*Disk I/O error"):
        await second.trigger("dag")
    assert sum(calls.values()) == 5

    gate.set()
    assert (await waiting).state == "success"
    assert [(await run.wait()).state for run in runs] == ["success"] * 5
    assert [attempt.state for attempt in await runs[0].tries("first")] == ["interrupted", "success"]


@pytest.mark.parametrize("kind", ["nfs4", "cifs", "fuse.sshfs"])
async def test_a_store_on_a_network_file_system_is_refused(tmp_path, monkeypatch, kind):
    share = tmp_path.resolve() / "a share"
    mounts = [("/", "ext4"), (str(share), kind), (str(share / "local"), "tmpfs")]
    listed = [SimpleNamespace(mountpoint=place, fstype=fstype) for place, fstype in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    with pytest.raises(StoreError, match=rf"network file system \({kind}\)"):
        await Engine(share / "deep" / "state.db").__aenter__()
    assert not share.exists()
    async with Engine(share / "local" / "state.db"), Engine(f"{share} too/state.db"):
        pass
