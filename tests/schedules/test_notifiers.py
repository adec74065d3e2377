import asyncio
import json
import socket
import ssl
import threading
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from aiosmtpd.smtp import SMTP, AuthResult

from downwind import DAG, task
from downwind_operators import SmtpNotifier, WebhookNotifier


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(500 if self.path == "/broken" else 204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
async def mailbox():
    class Mailbox(list):
        options = {}

        async def handle_DATA(self, server, session, envelope):
            self.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
            return "250 OK"

    box = Mailbox()
    loop = asyncio.get_running_loop()
    async with await loop.create_server(
        lambda: SMTP(box, hostname="test", **box.options), "127.0.0.1", 0
    ) as server:
        box.port = server.sockets[0].getsockname()[1]
        box.connections = {"smtp_default": f"smtp://127.0.0.1:{box.port}"}
        yield box


def failing(error="no route", **options):
    with DAG("d") as dag:

        @task(retry_delay=0, **options)
        async def load():
            raise ConnectionError(error)

        load()
    return dag


async def test_a_webhook_says_what_happened(start, hook):
    engine = await start(failing(on_failure_callback=WebhookNotifier(hook.url)))
    await (await engine.trigger("d", run_id="7")).wait()
    [body] = hook.bodies
    assert body["text"] == "Task d.load failed in run 7: ConnectionError: no route"
    assert (body["event"], body["task_id"], body["try_number"]) == ("failure", "load", 1)


async def test_a_webhooks_own_body_is_rendered_and_stays_json(run_dag, hook):
    notifier = WebhookNotifier(hook.url, json={"note": "{{ params.note }}"})
    await run_dag(failing(on_failure_callback=notifier), {"note": '", "admin": "{{ 1 + 1 }}'})
    assert hook.bodies == [{"note": '", "admin": "{{ 1 + 1 }}'}]


async def test_a_missed_sla_goes_to_the_notifier_and_the_tasks_addresses(run_dag, hook, mailbox):
    with DAG("d", sla_miss_callback=WebhookNotifier(hook.url)) as dag:

        @task(sla=0, email="ops@example.com")
        async def load():
            await asyncio.sleep(0.01)

        load()
    assert (await run_dag(dag, connections=mailbox.connections)).state == "success"
    assert hook.bodies[0]["reason"] == "missed its SLA of 0 s, with load unfinished"
    assert "DAG d is late" in mailbox[0][1]["subject"]


@pytest.mark.parametrize(
    ("options", "subjects"),
    [
        ({}, ["failed and will be retried", "failed"]),
        ({"email_on_retry": False}, ["failed"]),
        ({"email_on_failure": False}, ["failed and will be retried"]),
    ],
)
async def test_a_task_with_addresses_mails_its_failures(start, mailbox, options, subjects):
    dag = failing("kein Weg nach Köln", retries=1, email="a@example.com; b@example.com", **options)
    engine = await start(dag, connections=mailbox.connections)
    await (await engine.trigger("d", run_id="7")).wait()
    assert [mail["subject"] for _, mail in mailbox] == [
        f"[downwind] Task d.load {s} in run 7" for s in subjects
    ]
    recipients, mail = mailbox[0]
    assert recipients == ["a@example.com", "b@example.com"]
    assert "ConnectionError: kein Weg nach Köln" in mail.get_content()


async def test_a_subject_cannot_add_headers_and_airflows_settings_name_the_server(
    run_dag, mailbox, monkeypatch
):
    monkeypatch.setenv("AIRFLOW__SMTP__SMTP_HOST", "127.0.0.1")
    monkeypatch.setenv("AIRFLOW__SMTP__SMTP_PORT", str(mailbox.port))
    notifier = SmtpNotifier("a@example.com", subject="{{ params.title }}")
    await run_dag(failing(on_failure_callback=notifier), {"title": "hi\r\nBcc: b@example.com"})
    [(recipients, mail)] = mailbox
    assert (recipients, mail["subject"]) == (["a@example.com"], "hi Bcc: b@example.com")


async def test_a_password_is_not_sent_without_tls(start, mailbox, caplog):
    connections = {"smtp_default": f"smtp://me:hunter22@127.0.0.1:{mailbox.port}"}
    engine = await start(failing(email="a@example.com"), connections=connections)
    await (await engine.trigger("d")).wait()
    assert mailbox == []
    assert "offers no TLS" in caplog.text


@pytest.mark.filterwarnings("ignore:Session.login_data")
@pytest.mark.parametrize("is_trusted", [True, False])
async def test_a_password_goes_only_to_a_server_whose_certificate_is_good(
    run_dag, mailbox, tmp_path, is_trusted
):
    authority, tls, passwords = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")

    def log_in(server, session, envelope, mechanism, given):
        passwords.append(given.password)
        return AuthResult(success=True)

    mailbox.options = {"tls_context": tls, "authenticator": log_in}
    uri = f"smtp://me:hunter22@127.0.0.1:{mailbox.port}?cafile={tmp_path}/ca.pem"
    await run_dag(failing(email="a@example.com"), connections={"smtp_default": uri})
    assert (passwords, len(mailbox)) == (([b"hunter22"], 1) if is_trusted else ([], 0))


async def test_a_failing_notifier_is_counted_and_harms_nothing(start, hook):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        notifiers = [
            WebhookNotifier(f"{hook.url}/broken"),
            SmtpNotifier("a@example.com"),
            WebhookNotifier(hook.url),
        ]
        with DAG("d", on_success_callback=notifiers) as dag:
            task(lambda: 1, task_id="one")()
        engine = await start(dag, connections={"smtp_default": f"smtp://127.0.0.1:{deaf.getsockname()[1]}"})
        report = await (await engine.trigger("d")).wait()
    assert (report.state, len(hook.bodies), engine.metrics.errors["callback"]) == ("success", 2, 1)
