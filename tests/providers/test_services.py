"""Real providers against real databases, and against servers on loopback."""

import json
import secrets
import socket
import subprocess
from collections import Counter
from contextlib import suppress
from email import message_from_bytes, policy
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller

from loopback import Handler, serving
from postgres_server import free_port


@pytest.fixture
def web(providers):
    asked, posted = Counter(), []

    class Site(Handler):
        def answer(self):
            asked[self.path] += 1
            if self.path == "/missing" or (self.path.startswith("/late") and asked[self.path] < 3):
                self.reply("not here", 404)
            elif self.path.startswith("/T/"):
                posted.append((self.path, json.loads(self.body)))
                self.reply(b"ok")
            else:
                self.reply([self.path, self.body.decode(), self.headers["authorization"]])

    with serving(Site) as url:
        host, _, port = url.rpartition(":")
        providers.connect(
            api={"conn_type": "http", "host": host, "port": port, "login": "a", "password": "pass"}
        )
        yield SimpleNamespace(url=url, asked=asked, posted=posted)


@pytest.fixture(scope="module")
def moto(providers_python):
    port = free_port()
    command = [providers_python, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, env={"AWS_EC2_METADATA_DISABLED": "true"}) as server:
        while True:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            with suppress(subprocess.TimeoutExpired):
                pytest.fail(f"moto exited with {server.wait(0.1)}.")
        yield f"http://127.0.0.1:{port}"
        server.kill()


@pytest.fixture
def s3(providers, moto):
    providers.connect(aws_default={"conn_type": "aws", "extra": {"endpoint_url": moto}})
    providers.environment |= {"AWS_ENDPOINT_URL": moto, "AIRFLOW_VAR_BUCKET": f"b{secrets.token_hex(4)}"}


@pytest.fixture
def mailbox(providers):
    received = {}

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            received[envelope.rcpt_tos[0]] = message_from_bytes(envelope.content, policy=policy.default)
            return "250 OK"

    server = Controller(Mailbox(), "127.0.0.1", free_port(), ready_timeout=60)
    server.start()
    options = "disable_ssl=true&disable_tls=true&from_email=shop%40example.com"
    providers.connect(smtp_default=f"smtp://127.0.0.1:{server.port}/?{options}")
    yield received
    server.stop()


@pytest.mark.parametrize(("kind", "version"), [("sqlite", 2), ("postgres", 3)])
def test_sql_operators_find_their_hook_by_the_connections_type(providers, kind, version, request):
    sqlite = {"conn_type": "sqlite", "host": str(providers.folder / "shop.db")}
    providers.connect(shop=sqlite if kind == "sqlite" else request.getfixturevalue("postgres_url"))
    (providers.folder / "select.sql").write_text(
        "SELECT * FROM sales WHERE id >= {{ params.least }} ORDER BY id"
    )
    results = providers.run("sql", version)
    assert results == results | {
        "fill": ["SqliteHook", "sqlite"] if kind == "sqlite" else ["PostgresHook", "postgresql"],
        "from_file": [[2, "café"], [3, "it's"]],
        "decorated": [["café"]],
        "copied": [[3]],
        "mapped[0]": [[1]],
        "mapped[1]": [[2]],
        "yes": [[7]],
        "no": "SKIPPED",
        "bad_check": "FAILED",
        "columns": None,
        "sensor": None,
    }


def test_the_postgres_hook_and_the_operator_that_it_once_had(providers, postgres_url):
    providers.connect(shop=postgres_url)
    results = providers.run("postgres", 2)
    assert (results["load"], results["read"]) == (2, ["Decimal", "7.50", "the shop"])


def test_a_connection_whose_provider_is_missing_names_the_command(providers):
    providers.connect(shop="trino://127.0.0.1")
    assert providers.run("sql", 3)["create"] == "FAILED"
    assert "downwind providers install trino" in providers.log


def test_http_operators_and_sensors_blocking_and_deferred(providers, web, version):
    assert providers.run("web", version) == {
        "post": ["/echo/tea", "post", "Basic YTpwYXNz"],
        "post_deferred": ["/echo/tea", "post_deferred", "Basic YTpwYXNz"],
        "missing": "FAILED",
        "missing_deferred": "FAILED",
        "sensor": None,
        "sensor_deferred": None,
        "simple": 200,
    }
    assert (web.asked["/late/"], web.asked["/late/_deferred"]) == (3, 3)


def test_s3(providers, s3):
    results = providers.run("s3", 3)
    assert (results["list"], results["read"]) == (["copy.py"], (providers.folder / "s3.py").read_text())


def test_mail_and_slack_as_operators_and_as_notifiers(providers, web, mailbox, version):
    providers.connect(chat={"conn_type": "slackwebhook", "password": f"{web.url}/T/s3cret"})
    assert providers.run("messages", version) == {"mail": None, "slack": None, "broken": "FAILED"}
    assert sorted(body["text"] for _, body in web.posted) == ["Sold café", "broken failed"]
    assert mailbox["a@example.com"].get_body().get_content() == "<b>café</b>"
    assert "broken" in mailbox["b@example.com"]["Subject"]
    assert "s3cret" not in providers.log


def test_the_paths_from_before_there_were_providers(providers, web, s3):
    providers.connect(
        shop={"conn_type": "sqlite", "host": str(providers.folder / "shop.db")},
        chat={"conn_type": "http", "host": web.url, "extra": {"webhook_token": "T/s3cret"}},
    )
    results = providers.run("before_providers")
    assert (results["hooks"], json.loads(results["http"])[0]) == (["tea", 5, 200], "/echo/old")
    assert [(path, body["text"]) for path, body in web.posted] == [
        ("/T/s3cret", "From the hook"),
        ("/T/other", "before_providers"),
    ]


def test_an_airflow_in_the_same_environment_is_never_imported(providers, web):
    packages = providers.folder / "packages"
    for name in ("airflow", "airflow/providers", "airflow/providers/standard", "airflow/sdk"):
        (packages / name).mkdir(parents=True)
        (packages / name / "__init__.py").write_text("raise SystemExit('the real one')")
    providers.environment["PYTHONPATH"] = str(packages)
    assert providers.run("web", 3)["post_deferred"][0] == "/echo/tea"


def test_googles_operators_load(providers, version):
    providers.need("google")
    report = json.loads(providers.downwind("check", providers.file("on_google", version), "--json").stdout)
    assert report["errors"] == []
    assert list(report["dags"][0]["downstream"]["spark"]) == ["pod"]


def test_every_former_path_leads_somewhere(providers):
    report = json.loads(providers.downwind("check", providers.file("former_paths"), "--json").stdout)
    assert (report["errors"], len(report["dags"])) == ([], 1)
