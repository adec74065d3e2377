from collections import Counter
from contextlib import AsyncExitStack, closing

import httpx
import pytest

from downwind import DAG, task
from downwind_web import TokenAuth, create_app
from downwind_web.server import WebServer


@pytest.fixture
async def exits(start):
    """It is unwound before the engines stop."""
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def client_of(exits):
    async def client_of(app, base_url="http://localhost", token="full-token"):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=base_url, headers=headers)
        return await exits.enter_async_context(client)

    return client_of


@pytest.fixture
def open_api(start, client_of):
    """Starts an engine, and gives it with a client for its /api/v2."""

    async def open_api(*dags, **options):
        engine = await start(*dags, **options)
        app = create_app(engine, auth=TokenAuth("full-token"))
        return engine, await client_of(app, "http://localhost/api/v2")

    return open_api


@pytest.fixture
def listen(exits, monkeypatch):
    """Serves an engine on a free port, and gives the URL."""

    async def listen(engine):
        monkeypatch.setenv("DOWNWIND_TOKEN", "full-token")
        monkeypatch.setenv("DOWNWIND_READ_ONLY_TOKEN", "reading-token")
        server = exits.enter_context(closing(WebServer(engine, "127.0.0.1", 0)))
        [greeting] = await exits.enter_async_context(server.running())
        return next(word for word in greeting.split() if word.startswith("http://")).rstrip("/")

    return listen


@pytest.fixture
def calls():
    return Counter()


@pytest.fixture
def etl(calls):
    """Its download drops the connection the first time."""
    with DAG("etl", tags=["sales"], params={"size": 3}) as dag:

        @task
        async def prepare():
            calls["prepare"] += 1
            return {"url": "orders.csv"}

        @task
        async def download(request):
            calls["download"] += 1
            if calls["download"] == 1:
                raise ConnectionError("connection reset by peer")
            return [1, 2, 3]

        @task
        async def load(rows):
            calls["load"] += 1
            return sum(rows)

        load(download(prepare()))
    return dag
