"""The orders example, under real uvicorn with several workers."""

import asyncio
import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from support import is_alive, until

EXAMPLE = Path(__file__).parents[2] / "examples" / "orders"
WORKERS = 5


@contextmanager
def uvicorn(folder, workers):
    with socket.create_server(("127.0.0.1", 0)) as listener, (folder / "log").open("w") as log:
        options = ["--app-dir", EXAMPLE, "--workers", str(workers), "--fd", str(listener.fileno())]
        server = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", "app:app", "--timeout-worker-healthcheck", "100", *options],
            env={**os.environ, "ORDERS_DATA": str(folder)},
            pass_fds=[listener.fileno()],
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            yield server, f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def client_of(url):
    """A new connection for each request, so that they spread over the workers."""
    return httpx.AsyncClient(base_url=url, timeout=60, headers={"Connection": "close"}, trust_env=False)


async def test_orders_go_through_whichever_worker_answers_and_whichever_dies(tmp_path):
    def logged(text):
        return (tmp_path / "log").read_text().count(text)

    async def awaits_approval():
        return (await client.get("/orders/large")).json()["steps"]["approved"] == "deferred"

    with uvicorn(tmp_path, WORKERS) as (server, url):
        await until(lambda: logged("startup complete") == WORKERS or logged("Traceback"), 100)
        assert not logged("Traceback")
        async with client_of(url) as client:
            for order_id, amount in [("large", 4000), *((f"small-{n}", 10) for n in range(10))] * 2:
                placed = await client.put(f"/orders/{order_id}", json={"item": "tea", "amount": amount})
                assert placed.status_code == 202
            assert (await client.put("/orders/large", json={"item": "rum", "amount": 1})).status_code == 409
            assert (await client.get("/orders/none")).status_code == 404
            await client.post("/webhooks/payment", json={"order_id": "large", "reference": "a"})
            await until(awaits_approval)
            await until(lambda: list(tmp_path.glob("report-*.json")))

            leader = (await client.get("/health")).json()["leader_pid"]
            assert leader in [child.pid for child in psutil.Process(server.pid).children()]
            os.kill(leader, signal.SIGKILL)
            await until(lambda: not is_alive(leader))

            assert (await client.post("/orders/large/approval", json={"by": "finance"})).status_code == 204
            for number in range(10):
                await client.post("/webhooks/payment", json={"order_id": f"small-{number}", "reference": "b"})
            order_ids = ["large", *(f"small-{number}" for number in range(10))]
            answers = await asyncio.gather(*(client.get(f"/orders/{one}?wait=true") for one in order_ids))
            assert {answer.json()["state"] for answer in answers} == {"success"}
            assert (await client.get("/health")).json()["leader_pid"] != leader

        await until(lambda: logged("startup complete") == WORKERS + 1, 100)
        workers = psutil.Process(server.pid).children()
        server.send_signal(signal.SIGINT)
        await until(lambda: server.poll() is not None)
        assert (server.returncode, logged("shutdown complete"), logged("Traceback")) == (0, WORKERS, 0)
        await until(lambda: not any(is_alive(worker.pid) for worker in workers))

    shipped = [json.loads(file.read_text())["order_id"] for file in tmp_path.glob("shipments/*")]
    assert sorted(shipped) == sorted(order_ids)
    with closing(sqlite3.connect(tmp_path / "state.db")) as store:
        nightly = store.execute(
            "SELECT count(*), count(DISTINCT logical_date) FROM runs WHERE dag_id <> 'orders'"
        )
        runs, dates = nightly.fetchone()
        assert runs == dates == len(list(tmp_path.glob("report-*.json")))
        assert store.execute(
            "SELECT max(try_number) FROM task_instances WHERE task_id = 'ship'"
        ).fetchone() == (1,)


async def test_ctrl_c_runs_the_servers_own_shutdown(tmp_path):
    with uvicorn(tmp_path, 1) as (server, url):
        async with client_of(url) as client:
            await client.put("/orders/7", json={"item": "tea", "amount": 1})
        os.killpg(server.pid, signal.SIGINT)
        await until(lambda: server.poll() is not None)
    assert "Application shutdown complete" in (tmp_path / "log").read_text()
    assert not (tmp_path / "state.db-wal").exists()
