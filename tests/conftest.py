import os
import secrets
from contextlib import AsyncExitStack

import pytest
from hypothesis import settings

from downwind import Engine
from downwind.store.opening import open_store
from postgres_server import PostgresServer, find_program

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

ON_POSTGRES = bool(os.environ.get("DOWNWIND_TEST_POSTGRES"))
"""Set it to run every test that takes `db` or a VirtualEngine on PostgreSQL instead of SQLite."""


def pytest_configure(config):
    config.addinivalue_line("markers", "sqlite: its `db` is a SQLite file, even with DOWNWIND_TEST_POSTGRES")


@pytest.fixture(scope="session")
def postgres():
    """One server for all of the tests. A test that stops it starts it again."""
    if not find_program("initdb"):
        pytest.skip("PostgreSQL's server is not installed (on Debian: apt-get install postgresql).")
    with PostgresServer(fsync="off", max_connections=200) as server:
        yield server


@pytest.fixture(scope="session")
def new_postgres_store(postgres):
    """Gives URLs of new stores. Each is a schema, which is quicker to make than a database."""
    url = postgres.new_database()
    return lambda: f"{url}?schema=test_{secrets.token_hex(6)}"


@pytest.fixture
def postgres_url(postgres):
    """An empty database."""
    url = postgres.new_database()
    yield url
    postgres.psql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture
def db(tmp_path, request):
    if ON_POSTGRES and not request.node.get_closest_marker("sqlite"):
        return request.getfixturevalue("new_postgres_store")()
    return tmp_path / "state.db"


@pytest.fixture(autouse=ON_POSTGRES)
def virtual_engines_on_postgres(new_postgres_store, monkeypatch):
    def open_virtual_store(place, synchronous):
        is_throwaway = os.path.basename(os.path.dirname(place)).startswith("downwind-")
        return open_store(new_postgres_store() if is_throwaway else place, synchronous)

    monkeypatch.setattr("downwind.testing.engine.open_store", open_virtual_store)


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
