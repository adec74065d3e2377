import json
import sqlite3
from contextlib import closing

import pytest

from downwind import DAG, Engine, StoreError, task
from downwind.store.copying import copy_store
from downwind.store.opening import open_store
from downwind_sensors import SignalSensor
from postgres_server import PASSWORD
from support import downwind, until_state

with DAG("orders") as orders:
    paid = SignalSensor(task_id="paid", key="paid:{{ run_id }}")

    @task
    def ship(payment):
        print("shipped")
        return payment, "é" * 10_000

    ship(paid.output)


@pytest.fixture
async def file(tmp_path):
    """Has a run that has ended, and one that is waiting."""
    file = tmp_path / "my störe.db"
    async with Engine(file, orders, capture_output=True) as engine:
        await engine.signal("paid:1", 12)
        await (await engine.trigger(orders, run_id="1")).wait()
        await until_state(await engine.trigger(orders, run_id="2"), "paid", "deferred")
    return file


async def test_a_copied_store_carries_on(file, db, start):
    copied = downwind("copy-store", file, "--db", db, "--json")
    assert json.loads(copied.stdout)["rows"]["runs"] == 2
    again = downwind("copy-store", file, "--db", db)
    assert (again.returncode, "not empty" in again.stderr, PASSWORD in again.stderr) == (2, True, False)
    assert downwind("signal", "paid:2", "--db", db).returncode == 0

    engine = await start(orders)
    assert await (await engine.get_run(orders, "1")).result("ship") == (12, "é" * 10_000)
    assert "shipped" in await (await engine.get_run(orders, "1")).log("ship")
    assert (await (await engine.get_run(orders, "2")).wait()).state == "success"
    assert (await engine.trigger(orders, run_id="3")).run_id == "3"


async def test_a_store_that_is_in_use_is_neither_copied_nor_copied_into(file, db):
    for busy in (file, db):
        async with Engine(busy):
            with pytest.raises(StoreError, match="Stop that first"):
                await copy_store(file, open_store(db))


async def test_a_copy_that_fails_can_be_made_again(file, db):
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.execute("INSERT INTO signals VALUES ('spoilt', '1', 'no number')")
        with pytest.raises(StoreError, match="no number"):
            await copy_store(file, open_store(db))
        connection.execute("DELETE FROM signals WHERE name = 'spoilt'")
    assert (await copy_store(file, open_store(db)))["runs"] == 2
