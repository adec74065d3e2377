from contextlib import AsyncExitStack

import pytest
from hypothesis import settings

from downwind import Engine
from postgres_server import PostgresServer, find_program

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres():
    """One server for all of the tests. A test that stops it starts it again."""
    if not find_program("initdb"):
        pytest.skip("PostgreSQL's server is not installed (on Debian: apt-get install postgresql).")
    with PostgresServer(fsync="off", max_connections=200) as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database."""
    url = postgres.new_database()
    yield url
    postgres.psql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture
def db(tmp_path):
    return tmp_path / "state.db"


@pytest.fixture
async def start(db):
    """Starts an engine on `db`, and stops it when the test ends."""
    async with AsyncExitStack() as stack:

        async def start(*dags, **options):
            return await stack.enter_async_context(Engine(db, dags, **{"drain_seconds": 0, **options}))

        yield start


@pytest.fixture
def run_dag(start):
    """Runs a DAG to its end and gives the report."""

    async def run_dag(dag, conf=None, logical_date=None, **options):
        engine = await start(dag, **options)
        return await (await engine.trigger(dag, conf, logical_date=logical_date)).wait()

    return run_dag
