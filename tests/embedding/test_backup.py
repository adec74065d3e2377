import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from downwind import DAG, Conflict, Engine, NotFound, StoreError, backup, check_integrity, restore, task
from downwind_sensors import SignalSensor
from support import downwind, until_state

pytestmark = pytest.mark.sqlite

with DAG("dag") as dag:

    @task
    async def before(ti):
        ti.task.log.warning("hello")
        return "x" * 1000

    before() >> SignalSensor(task_id="go", key="go")


@pytest.fixture
async def stopped(db):
    async with Engine(db, dag) as engine:
        await until_state(await engine.trigger(dag, run_id="kept"), "go", "deferred")
    return db


async def test_a_backup_taken_under_load_is_whole_and_its_runs_go_on(start, stopped, tmp_path):
    leader, follower = await start(dag), await start(dag)
    load = asyncio.gather(*(leader.trigger(dag) for _ in range(500)))
    copy = await follower.backup(tmp_path / "back ups" / "é.db")
    await load
    assert (check_integrity(copy), await leader.check_integrity()) == ([], [])
    assert {file.name: file.stat().st_mode & 0o777 for file in copy.parent.iterdir()} == dict.fromkeys(
        ["é.db", "é.db.logs"], 0o600
    )
    with pytest.raises(Conflict, match="exists already"):
        await leader.backup(copy)
    with pytest.raises(Conflict, match="engine is running"):
        restore(copy, stopped)

    assert restore(copy, tmp_path / "new.db") is None
    async with Engine(tmp_path / "new.db", dag) as engine:
        await engine.signal("go")
        assert (await (await engine.get_run(dag, "kept")).wait()).state == "success"


async def test_a_restore_keeps_what_it_replaces(stopped, tmp_path):
    backup(stopped, tmp_path / "copy")
    async with Engine(stopped, dag, drain_seconds=0) as engine:
        await engine.trigger(dag, run_id="later")
    replaced = restore(tmp_path / "copy", stopped)
    async with Engine(stopped, dag) as restored, Engine(replaced, dag) as old:
        await old.get_run(dag, "later")
        with pytest.raises(NotFound):
            await restored.get_run(dag, "later")


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("DELETE FROM plans", "runs whose plan is missing: 1"),
        ("DELETE FROM runs", "rows of task_instances whose run is missing: 2"),
        ("DELETE FROM xcoms", "tasks whose result is missing: 1"),
        ("UPDATE task_instances SET details = '{'", "tasks that cannot be read: 2"),
        ("PRAGMA application_id = 1", "it is not a downwind store"),
    ],
)
async def test_damage_to_the_contents_is_named(stopped, damage, problem):
    with closing(sqlite3.connect(stopped, isolation_level=None)) as connection:
        connection.execute(damage)
    assert f"state.db: {problem}" in check_integrity(stopped)


async def test_a_damaged_backup_is_not_restored(stopped, tmp_path):
    copy = backup(stopped, tmp_path / "copy")
    copy.write_bytes(copy.read_bytes()[:-5000])
    before = stopped.read_bytes()
    with pytest.raises(StoreError, match="damaged, so nothing was changed"):
        restore(copy, stopped)
    assert stopped.read_bytes() == before


async def test_the_commands_find_damage_and_mend_it(stopped, tmp_path):
    assert downwind("backup", tmp_path / "copy", "--db", stopped).returncode == 0
    with stopped.open("r+b") as file:
        file.seek(8192)
        file.write(b"\xff" * 8192)
    checked = downwind("integrity", "--db", stopped, "--json")
    assert (checked.returncode, json.loads(checked.stdout)["ok"]) == (1, False)
    assert "What it held is now in" in downwind("restore", tmp_path / "copy", "--db", stopped).stdout
    assert check_integrity(stopped) == []
    assert downwind("integrity", "--db", tmp_path / "missing").returncode == 2
