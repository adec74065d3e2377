"""What every implementation of the Store protocol must do."""

import asyncio
import shutil
from contextlib import AsyncExitStack

import pytest

from downwind import DAG, NotFound, Retention, StoreError, connect, task
from downwind.store import logs, migrations
from downwind.store.opening import open_store
from downwind.store.protocol import Delete, Insert, Query, Table, Update, Upsert

SIGNALS = Table("signals", ("name", "payload", "created"), 1)
ASSETS = Table("assets", ("asset", "latest_event"), 1)
NAMES = Query("SELECT name FROM signals ORDER BY name")

with DAG("dag") as dag:

    @task
    async def answer():
        return 42

    answer()


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "state.db"
    return request.getfixturevalue("new_postgres_store")()


@pytest.fixture
async def new_store(place):
    async with AsyncExitStack() as stack:

        def new_store():
            store = open_store(place)
            stack.push_async_callback(store.close)
            return store

        yield new_store


@pytest.fixture
async def store(new_store):
    store = new_store()
    await store.open()
    return store


async def rows(store, sql, *parameters):
    [found] = await store.read(Query(sql, parameters))
    return found


async def test_values_come_back_exactly_by_every_way_of_reading(store):
    texts = ["", "é漢🙂", "it's ? $1 %s", 'a\\b "c" {d,e} NULL', "line\r\nbreak", "x" * 2**21]
    signals = [(f"{number}", text, 1798892337.9585023 + number) for number, text in enumerate(texts)]
    await store.commit([Insert(SIGNALS, signals), Insert(ASSETS, [("big", 2**63 - 1)])])
    query = Query("SELECT name, payload, created FROM signals ORDER BY name")
    assert await store.read(query, Query("SELECT latest_event FROM assets")) == [signals, [(2**63 - 1,)]]
    assert await store.browse(query) == [signals]
    assert store.read_now(query) == await asyncio.to_thread(store.read_now, query) == signals


async def test_writes_apply_in_order(store):
    await store.commit(
        [
            Insert(ASSETS, [(f"{number:04}", number) for number in range(5000)]),
            Insert(ASSETS, [("0000", -1)]),
            Upsert(ASSETS, [("0001", 10), ("new", 1), ("new", 2)]),
            Update(ASSETS, [("0002", 20), ("absent", 0)]),
            Delete(Table("assets", ("latest_event",), 1), [(number,) for number in range(21, 5000)]),
            Insert(ASSETS, []),
            Query("DELETE FROM assets WHERE asset BETWEEN ? AND ?", ("0003", "0020")),
        ]
    )
    expected = [("0000", 0), ("0001", 10), ("0002", 20), ("new", 2)]
    assert await rows(store, "SELECT * FROM assets ORDER BY asset") == expected


async def test_a_batch_that_fails_leaves_nothing_and_the_next_goes_in(store):
    with pytest.raises(StoreError, match="nowhere"):
        await store.commit([Insert(SIGNALS, [("lost", "1", 0)]), Query("DELETE FROM nowhere")])
    await store.commit([Insert(SIGNALS, [("kept", "1", 0)])])
    assert await store.read(NAMES) == [[("kept",)]]


async def test_parameters_keep_their_types(store):
    await store.commit([Insert(ASSETS, [("a", 1), ("b", 2), ("?", 3)])])
    listed = "SELECT asset FROM assets WHERE (asset, latest_event) IN (SELECT * FROM (VALUES (?,?)) AS v)"
    assert await rows(store, listed, "b", 2) == [("b",)]
    assert await rows(store, "SELECT ?, ?, ?", 1, 1.5, "1") == [(1, 1.5, "1")]
    assert await rows(store, "SELECT asset FROM assets WHERE latest_event < ?", 1.5) == [("a",)]
    assert await rows(store, "SELECT latest_event + ? FROM assets WHERE asset = '?'", 1) == [(4,)]
    for nothing in (None, "a\0"):
        assert await rows(store, "SELECT 1 FROM assets WHERE asset = ?", nothing) == []


async def test_the_longest_names_fit_in_a_key(store):
    name = "".join(chr(0x20000 + number * 7919 % 40_000) for number in range(250))
    xcoms = Table("xcoms", ("run_key", "task_id", "map_index", "name", "value"), 4)
    await store.commit([Insert(xcoms, [(1, name, -1, name[::-1], "1")])])
    assert await rows(store, "SELECT task_id FROM xcoms") == [(name,)]


async def test_the_queries_of_one_read_see_one_state(store):
    async def count_up():
        for number in range(50):
            await store.commit([Upsert(ASSETS, [("count", number)])])

    counting = asyncio.create_task(count_up())
    while not counting.done():
        seen = await store.read(*[Query("SELECT latest_event FROM assets")] * 5)
        assert seen == seen[:1] * 5
    await counting


async def test_a_cancelled_read_spoils_no_other(store):
    for turns in range(10):
        reading = asyncio.create_task(store.read(NAMES, NAMES))
        for _ in range(turns):
            await asyncio.sleep(0)
        reading.cancel()
        await store.commit([Insert(SIGNALS, [(f"{turns}", "1", 0)])])
        assert len((await store.read(NAMES))[0]) == turns + 1


async def test_logs_are_appended_to(store):
    key = (1, 1.5, "task", -1, 1)
    for chunk in ("één", "two"):
        await store.logs.commit([logs.Append(logs.CHUNKS, [(*key, 3, chunk)]), logs.Trim(logs.LOGS, [key])])
    query = Query(f"SELECT stop, chunk FROM task_logs WHERE {logs.OF_LOG} ORDER BY stop", key)
    assert await store.logs.read(query) == [[(3, "één"), (6, "two")]]


async def test_one_leads_at_a_time_and_the_next_sees_its_commits(new_store):
    stores = [new_store() for _ in range(4)]
    assert sorted(await asyncio.gather(*(store.try_lead() for store in stores))) == [False] * 3 + [True]
    [first] = [store for store in stores if await store.try_lead()]
    second = next(store for store in stores if store is not first)
    await first.open()
    await first.commit([Insert(SIGNALS, [("kept", "1", 0)])])
    assert (first.leads(), second.leads()) == (True, False)
    with pytest.raises(StoreError, match="Stop that first"):
        await second.open()

    await first.close()
    assert not first.leads()
    with pytest.raises(StoreError, match="closed"):
        await first.commit([Insert(SIGNALS, [("late", "1", 0)])])
    await second.open()
    assert await second.read(NAMES) == [[("kept",)]]
    assert second.local_folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("who_hangs_up", [0, 1])
async def test_a_link_carries_messages_whole_and_in_order_until_it_ends(store, new_store, who_hangs_up):
    follower = new_store()
    assert not await follower.try_lead()
    ends = [await follower.connect(), await store.accept()]
    messages = [b"\0\xff", bytes(range(256)) * 40_000, *(b"%d" % number for number in range(200))]
    for sender, receiver in (ends, ends[::-1]):
        for message in messages:
            sender.send(message)
        assert [await receiver.receive() for _ in messages] == messages

    leaving, staying = ends[who_hangs_up], ends[not who_hangs_up]
    leaving.send(b"last words")
    await leaving.aclose()
    assert [await staying.receive() for _ in range(3)] == [b"last words", None, None]
    staying.send(b"to nobody")
    await staying.aclose()

    await store.close()
    assert await follower.connect() is None


async def test_a_tool_creates_no_store(place):
    for _ in range(2):
        with pytest.raises(NotFound, match="There is no store"):
            async with connect(place):
                pass


async def test_history_is_deleted_on_request(place, virtual_engine):
    engine = await virtual_engine(dag, store=place, retention=Retention(max_runs=2, max_age=86_400))
    await engine.signal("old")
    for number in range(5):
        await engine.run(dag, run_id=f"{number}")
    await engine.advance(3600)
    assert await rows(engine._store, "SELECT run_id FROM runs ORDER BY 1") == [("3",), ("4",)]
    await engine.advance(2 * 86_400)
    for table in ("runs", "task_instances", "signals"):
        assert await rows(engine._store, f"SELECT count(*) FROM {table}") == [(0,)]


@pytest.fixture
def next_migration(tmp_path, monkeypatch):
    schema = shutil.copytree(migrations.SCHEMA, tmp_path / "schema")
    monkeypatch.setattr(migrations, "SCHEMA", schema)

    def add(sql):
        folder = schema / str(migrations.latest_version() + 1)
        folder.mkdir()
        (folder / "change.sql").write_text(sql)
        return folder

    return add


async def test_a_migration_keeps_what_is_stored_and_older_code_is_refused(store, next_migration):
    await store.commit([Insert(SIGNALS, [("kept", "1", 0)])])
    await store.close()
    migration = next_migration("ALTER TABLE signals ADD COLUMN colour TEXT;")
    for _ in range(2):
        await store.open()
        assert await rows(store, "SELECT name, colour FROM signals") == [("kept", None)]
        await store.close()
    shutil.rmtree(migration)
    with pytest.raises(StoreError, match="newer downwind"):
        await store.open()


async def test_a_migration_that_fails_changes_nothing(store, next_migration):
    await store.close()
    migration = next_migration("CREATE TABLE half_done (x TEXT); INSERT INTO no_such_table VALUES (1);")
    with pytest.raises(StoreError, match="no_such_table"):
        await store.open()
    shutil.rmtree(migration)
    await store.open()
    with pytest.raises(StoreError, match="half_done"):
        await rows(store, "SELECT * FROM half_done")
