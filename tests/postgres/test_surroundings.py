"""The store behaves the same whatever the database's defaults and the host's loop are."""

import uvloop

from downwind import DAG, Engine, task
from downwind.plugin import Query

with DAG("dag") as dag:

    @task
    async def large(number):
        return "x" * 6 * 2**20

    large.expand(number=[1, 2, 3, 4])


async def test_text_sorts_and_matches_as_in_sqlite_whatever_the_locale(postgres, tmp_path):
    with DAG("empty") as empty:
        task(lambda: None, task_id="nothing")()
    in_english = postgres.new_database("LOCALE_PROVIDER icu ICU_LOCALE 'en' TEMPLATE template0")
    for store in (tmp_path / "state.db", in_english):
        async with Engine(store, empty) as engine:
            for run_id in ("a", "É", "B", "_"):
                await engine.trigger(empty, run_id=run_id)
            assert [run.run_id for run in (await engine.list_runs(order_by="run_id")).items] == [*"B_aÉ"]
            for search, found in (("É", "É"), ("b", "B")):
                assert [run.run_id for run in (await engine.list_runs(search=search)).items] == [found]


async def test_commits_are_durable_even_where_the_default_is_not(db):
    async with Engine(f"{db}&synchronous_commit=off") as engine:
        check = Query("INSERT INTO signals VALUES ('setting', current_setting('synchronous_commit'), 0)")
        await engine._store.commit([check])
        assert await engine._store.read(Query("SELECT payload FROM signals")) == [[("on",)]]


def test_large_results_reach_a_follower_on_uvloop(db):
    async def main():
        async with Engine(db, dag), Engine(db) as follower:
            return await (await follower.trigger("dag")).result("large")

    assert list(map(len, uvloop.run(main()))) == [6 * 2**20] * 4
