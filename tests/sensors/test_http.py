import asyncio
import base64
import gzip
import socket
import sqlite3
import ssl
import subprocess
from contextlib import AsyncExitStack, closing, suppress

import pytest

from downwind import DAG, PokeReturnValue
from downwind_operators import HttpOperator
from downwind_sensors import HttpSensor
from support import results, states, until


class Server:
    """Answers each path with its replies in turn, and then with the last for ever."""

    def __init__(self):
        self.replies, self.requests = {}, []
        self.handlers = set()
        self.active = self.most_active = 0

    async def serve(self, reader, writer):
        self.handlers.add(asyncio.current_task())
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError), closing(writer):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                self.requests.append((first.rpartition(" ")[0], headers, body))
                await self._reply(first.split()[1].partition("?")[0], writer)

    async def _reply(self, path, writer):
        replies = self.replies.get(path, [404])
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if reply == "hang up":
            raise ConnectionError
        self.active += 1
        self.most_active = max(self.most_active, self.active)
        while reply == "drip":
            writer.write(b"HTTP/1.1 200 OK\r\nx: " if not hasattr(writer, "dripping") else b"x")
            writer.dripping = True
            await writer.drain()
            await asyncio.sleep(0.02)
        await asyncio.sleep(0.002)
        self.active -= 1
        status, body, headers = (reply, b"", {}) if isinstance(reply, int) else (*reply, {})[:3]
        head = "".join(
            f"{name}: {value}\r\n" for name, value in {"content-length": len(body), **headers}.items()
        )
        writer.write(f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + body)


@pytest.fixture
async def serve():
    async with AsyncExitStack() as stack:

        async def start(**options):
            server = Server()
            listener = await stack.enter_async_context(
                await asyncio.start_server(server.serve, "127.0.0.1", **options)
            )
            server.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
            stack.callback(lambda: [handler.cancel() for handler in server.handlers])
            return server

        yield start


@pytest.fixture
async def server(serve):
    return await serve()


def sensor(endpoint, **options):
    with DAG("d") as dag:
        HttpSensor(task_id="s", endpoint=endpoint, **options)
    return dag


async def test_it_waits_through_404s_and_failed_checks(server, virtual_engine):
    server.replies["/job"] = [404, (200, b'{"done": false}'), (200, b'{"done": true}')]

    def check(response, run_id):
        return PokeReturnValue(response.json()["done"], run_id)

    engine = await virtual_engine(sensor(f"{server.url}/job", response_check=check))
    assert results(await engine.run("d", run_id="r")) == {"s": "r"}
    assert len(server.requests) == 3


async def test_equal_polls_are_made_once_and_commit_nothing(server, virtual_engine):
    server.replies["/job"] = [(200, b"0")]
    check = lambda response, run_id: response.text == run_id  # noqa: E731
    engine = await virtual_engine(sensor(f"{server.url}/job", response_check=check, poke_interval=5))
    runs = [await engine.trigger("d", run_id=str(number)) for number in range(1, 41)]
    await engine.settle()
    commits = sum(engine.metrics.commit_duration.counts)
    await engine.advance(19)
    assert (len(server.requests), sum(engine.metrics.commit_duration.counts)) == (4, commits)
    server.replies["/job"] = [(200, b"7")]
    await engine.advance(5)
    assert [run.run_id for run in runs if (await run.report()).state == "success"] == ["7"]


@pytest.mark.sqlite
async def test_credentials_keep_polls_apart_and_stay_out_of_the_store(server, virtual_engine, db):
    with DAG("d") as dag:
        for name in "ab":
            options = {"headers": {"x-key": "hush-header"}, "request_params": {"key": "hush-query"}}
            HttpSensor(task_id=name, http_conn_id=name, endpoint="job/{{ var.value.token }}", **options)
    connections = {name: {"host": server.url, "login": name, "password": "hush-word"} for name in "ab"}
    engine = await virtual_engine(dag, store=db, connections=connections, variables={"token": "hush-path"})
    await engine.trigger(dag)
    await engine.restart()
    await engine.advance(1)
    sent = {base64.b64decode(headers["authorization"].split()[1]) for _, headers, _ in server.requests}
    assert sent == {b"a:hush-word", b"b:hush-word"}
    assert server.requests[0][0] == "GET /job/hush-path?key=hush-query"
    with closing(sqlite3.connect(db)) as store:
        assert "hush" not in str(store.execute("SELECT * FROM task_instances").fetchall())


@pytest.mark.parametrize("retry_after", ["100", "Tue, 01 Jan 2030 00:01:40 GMT"])
async def test_retry_after_is_honoured(server, virtual_engine, retry_after):
    server.replies["/job"] = [(429, b"", {"retry-after": retry_after}), 200]
    engine = await virtual_engine(sensor(f"{server.url}/job", poke_interval=1))
    report = await engine.run("d")
    assert (report.state, round((report.ended - report.started).total_seconds())) == ("success", 100)
    assert len(server.requests) == 2


async def test_bad_responses_and_checks_affect_their_own_tasks_alone(server, virtual_engine):
    bomb = (200, gzip.compress(bytes(10**6)), {"content-encoding": "gzip"})
    server.replies |= {
        "/ok": [200],
        "/broken": [500],
        "/flaky": [500, 200],
        "/bomb": [bomb],
        "/drip": ["drip"],
    }
    server.replies["/loop"] = [(302, b"", {"location": "/loop"})]

    async def hang(response):
        await asyncio.sleep(10**6)

    cases = {
        "broken": ("/broken", {}, "500:"),
        "bomb": ("/bomb", {"extra_options": {"max_bytes": 1000}}, "more than 1,000 bytes"),
        "drip": ("/drip", {"extra_options": {"timeout": 0.2}}, "within 0.2 s"),
        "loop": ("/loop", {}, "redirected more than"),
        "misspelt": ("/ok", {"extra_options": {"timeuot": 1}}, "Did you mean 'timeout'"),
        "header": ("/ok", {"headers": {"x": "a\r\ny: b"}}, "header that HTTP does not allow"),
        "raises": ("/ok", {"response_check": lambda _: 1 / 0}, "ZeroDivisionError"),
        "hangs": ("/ok", {"response_check": hang, "timeout": 100}, "AirflowSensorTimeout"),
        "odd": ("/ok", {"response_check": lambda _: PokeReturnValue(True, object())}, "cannot be stored"),
        "silent": ("/flaky", {"silent_fail": True}, None),
        "one_look": ("/ok", {"timeout": 0}, None),
        "fine": ("/ok", {}, None),
    }
    with DAG("d") as dag:
        for name, (path, options, _) in cases.items():
            HttpSensor(task_id=name, endpoint=server.url + path, **options)
    report = await (await virtual_engine(dag)).run(dag)
    for task, (_, _, error) in zip(report.tasks, cases.values(), strict=True):
        assert error in task.error if error else task.state == "success", task


async def test_a_kept_connection_that_the_server_drops_is_replaced(server, virtual_engine):
    server.replies["/job"] = [404, "hang up", 200]
    assert (await (await virtual_engine(sensor(f"{server.url}/job"))).run("d")).state == "success"


async def test_a_dead_host_fails_the_try_and_names_no_secret(virtual_engine):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        engine = await virtual_engine(sensor(f"http://me:hush@127.0.0.1:{unused.getsockname()[1]}/job?hush"))
        [task] = (await engine.run("d")).tasks
    assert ("/job failed: ConnectError" in task.error, "hush" in task.error) == (True, False)


async def test_a_proxy_in_the_environment_is_used(serve, virtual_engine, monkeypatch):
    proxy, target = await serve(), await serve()
    proxy.replies[f"{target.url}/job"] = [404, 200]
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    assert (await (await virtual_engine(sensor(f"{target.url}/job"))).run("d")).state == "success"
    assert (len(proxy.requests), target.requests) == (2, [])


async def test_certificates_are_checked(serve, virtual_engine, tmp_path):
    pem = tmp_path / "server.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-keyout", tmp_path / "key", "-out", pem], check=True, capture_output=True
    )
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pem, tmp_path / "key")
    server = await serve(ssl=tls)
    server.replies["/job"] = [200]
    with DAG("d", default_args={"endpoint": f"{server.url.replace('http', 'https')}/job"}) as dag:
        HttpSensor(task_id="unknown")
        HttpSensor(task_id="trusted", extra_options={"verify": str(pem)})
    assert states(await (await virtual_engine(dag)).run(dag)) == {"unknown": "failed", "trusted": "success"}


async def test_a_slow_host_delays_no_other_and_keeps_to_its_limit(serve, start):
    slow, quick = await serve(), await serve()
    slow.replies["/job"], quick.replies["/job"] = ["drip"], [200]
    with DAG("d") as dag:
        HttpSensor.partial(task_id="slow", extra_options={"max_connections": 3}).expand(
            endpoint=[f"{slow.url}/job?n={number}" for number in range(50)]
        )
    with DAG("other") as other:
        HttpSensor(task_id="quick", endpoint=f"{quick.url}/job")
    engine = await start(dag, other)
    await engine.trigger(dag)
    await until(lambda: len(slow.requests) == 3)
    assert (await (await engine.trigger(other)).wait()).state == "success"
    assert slow.most_active == 3


async def test_sensors_and_operators_share_a_hosts_rate(server, run_dag):
    server.replies["/job"] = [200]
    with DAG("d", default_args={"http_conn_id": "api"}) as dag:
        for number in range(3):
            HttpSensor(task_id=f"s{number}", endpoint=f"job?n={number}")
            HttpOperator(task_id=f"o{number}", endpoint="job")
    report = await run_dag(dag, connections={"api": f"{server.url}?rate=10"})
    assert report.state == "success"
    assert (report.ended - report.started).total_seconds() >= 0.49


async def test_the_operator_sends_checks_filters_and_pages(server, virtual_engine):
    server.replies["/orders/..%2Fa%3Fb".replace("..", "%2E%2E")] = [
        (503, b"", {"retry-after": 5}),
        (201, b"made"),
    ]
    server.replies["/list"] = [(200, b"[1]"), (200, b"[]")]
    server.replies["/form"] = [200]
    with DAG("d") as dag:
        HttpOperator(
            task_id="post", endpoint="orders/{{ params.id }}", request_kwargs={"json": {"id": "{{ run_id }}"}}
        )
        HttpOperator(
            task_id="pages",
            method="GET",
            endpoint="list",
            data={"size": 1},
            pagination_function=lambda page: page.json() and {"data": {"after": page.json()[-1]}},
            response_filter=lambda pages: [page.json() for page in pages],
        )
        HttpOperator(task_id="refused", endpoint="form", data={"a": "b c"}, response_check=lambda _: False)
        HttpOperator(task_id="missing", endpoint="nothing")
    engine = await virtual_engine(dag, connections={"http_default": server.url})
    report = await engine.run(dag, {"id": "../a?b"}, run_id="r")
    assert results(report) == {"post": "made", "pages": [[1], []]}
    assert states(report)["refused"] == states(report)["missing"] == "failed"
    sent = {(line, body) for line, _, body in server.requests}
    assert {("GET /list?size=1&after=1", b""), ("POST /form", b"a=b+c")} <= sent
    assert ("POST /orders/%2E%2E%2Fa%3Fb", b'{"id":"r"}') in sent


async def test_credentials_go_to_their_own_host_only(serve, virtual_engine):
    first, second = await serve(), await serve()
    first.replies["/moved"], second.replies["/here"] = [(302, b"", {"location": f"{second.url}/here"})], [200]
    with DAG("d", default_args={"http_conn_id": "api"}) as dag:
        HttpOperator(task_id="redirected", endpoint="moved")
        HttpOperator(task_id="elsewhere", endpoint=f"{second.url}/here")
    api = {"host": first.url, "login": "me", "password": "word", "extra": {"x-api-key": "key"}}
    report = await (await virtual_engine(dag, connections={"api": api})).run(dag)
    assert states(report) == {"redirected": "success", "elsewhere": "failed"}
    assert {"authorization", "x-api-key"} <= first.requests[0][1].keys()
    [(line, headers, _)] = second.requests
    assert (line, {"authorization", "x-api-key"} & headers.keys()) == ("GET /here", set())
