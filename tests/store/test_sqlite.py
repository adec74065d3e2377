import sqlite3
import stat
from contextlib import closing

import pytest

from downwind import DAG, Engine, StoreError, task
from support import until

pytestmark = pytest.mark.sqlite

with DAG("dag") as dag:

    @task
    async def answer():
        return 42

    answer()


def execute(db, sql):
    with closing(sqlite3.connect(db, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


async def fill(db):
    async with Engine(db, dag) as engine:
        await (await engine.trigger(dag, run_id="kept")).wait()


async def not_a_database(db):
    db.write_text("order,amount\n" * 100)


async def foreign(db):
    execute(db, "CREATE TABLE customers (name)")


async def newer(db):
    await fill(db)
    execute(db, "PRAGMA user_version = 99")


async def truncated(db):
    await fill(db)
    db.write_bytes(db.read_bytes()[:6000])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (not_a_database, "corrupt or not a downwind store"),
        (foreign, "some other program"),
        (newer, "newer downwind .schema 99"),
        (truncated, "corrupt"),
    ],
)
async def test_a_store_that_cannot_be_used_is_refused_and_left_alone(db, spoil, message):
    await spoil(db)
    before = db.read_bytes()
    with pytest.raises(StoreError, match=message) as refusal:
        await fill(db)
    assert str(db) in str(refusal.value)
    assert db.read_bytes() == before


async def test_the_store_is_private_and_its_path_may_be_awkward(tmp_path, start):
    db = tmp_path / "new földer?#%20" / "my state.db"
    async with Engine(db, dag) as engine:
        assert await (await engine.trigger(dag)).result("answer") == 42
        assert {stat.S_IMODE(file.stat().st_mode) & 0o077 for file in db.parent.iterdir()} == {0}


async def test_work_resumes_by_itself_after_the_store_was_locked(db, start, monkeypatch, caplog):
    monkeypatch.setattr("downwind.store.sqlite._BUSY_SECONDS", 0.01)
    started = []
    with DAG("watched") as watched:
        task(lambda run_id: started.append(run_id), task_id="note")()
    engine = await start(watched)

    with closing(sqlite3.connect(db, isolation_level=None)) as intruder:
        intruder.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match=r"has it locked.*may still take effect"):
            await engine.trigger(watched, run_id="unconfirmed")
        with pytest.raises(StoreError, match="Nothing was changed"):
            await engine.trigger(watched, run_id="refused")
        assert started == []

    await until(lambda: started)
    assert (await (await engine.trigger(watched, run_id="later")).wait()).state == "success"
    assert started == ["unconfirmed", "later"]
    assert "store_failing" in caplog.text
    assert engine.metrics.errors["store"] >= 1
