"""How fast `downwind serve` answers over HTTP, with 1,000,000 task instances stored and 100,000 waiting.

python -m benchmarks.web [WORKLOAD ...] [--scale 1] [--keep FOLDER]

`browser` needs Playwright, and Chromium on the PATH.
"""

import argparse
import asyncio
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from benchmarks.harness import ROOT, report
from benchmarks.operating import REPEATS, full_engine, summed_up, timed

TOKEN = secrets.token_urlsafe()
CONNECTIONS = 100

DAG_FILE = """
from benchmarks.operating import make_dags, step
from downwind import DAG

small, wide, mapped, etl, orders = make_dags({scale})
with DAG("single") as single:
    step()
"""


@contextmanager
def serving(db, scale):
    """Gives the URL and the process."""
    file = db.with_name("benchmark_dags.py")
    file.write_text(DAG_FILE.format(scale=scale))
    command = [sys.executable, "-m", "downwind", "serve", file, "--db", db, "--port", "0"]
    environment = os.environ | {"DOWNWIND_TOKEN": TOKEN, "PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0], psutil.Process(server.pid)
        finally:
            server.terminate()


async def fill(db, scale):
    if not db.exists():
        async with full_engine(db, scale):
            pass


def cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system


def client_of(url):
    return httpx.AsyncClient(base_url=url, headers={"authorization": f"Bearer {TOKEN}"}, timeout=60)


def requests_of_pages(versions, scale):
    """What each page asks for when it opens."""

    def dag_view(dag_id, *more):
        return [f"ui/dag?dag_id={dag_id}", f"ui/plan?dag_id={dag_id}&version={versions[dag_id]}", *more]

    def grid(dag_id):
        return dag_view(dag_id, f"ui/grid?dag_id={dag_id}&limit=32")

    def panel(dag_id, task_id, *questions):
        task = f"dag_id={dag_id}&run_id=0&task_id={task_id}"
        return [f"ui/column?dag_id={dag_id}&run_id=0", *(f"ui/{name}{task}" for name in questions)]

    return {
        "DAGs": ["ui/dags?limit=50", "ui/stats", "ui/runs?states=failed&limit=0", "ui/import-errors"],
        "runs": ["ui/runs?limit=50"],
        "running runs": ["ui/runs?limit=50&states=running"],
        "grid": grid("small"),
        "grid of waiting runs": grid("orders"),
        "grid of 2,000 tasks": grid("wide"),
        "grid of maps": grid("mapped"),
        "graph or timeline of 2,000 tasks": dag_view("wide", "ui/column?dag_id=wide&run_id=0"),
        "last members of a map": panel("mapped", "step", f"instances?limit=50&offset={int(49_950 * scale)}&"),
        "failed task": panel("etl", "download", "instance?", "tries?", "log?"),
        "explanation": panel("orders", "step", "instance?", "tries?", "explain?"),
        "waiting": ["ui/wait-counts", "api/v2/waits"],
        "waiting for approval": ["ui/wait-counts", "api/v2/waits?kind=approval"],
        "dependencies": ["ui/dependencies", "ui/dags?limit=1000&recent_runs=1"],
        "pools": ["ui/pools"],
        "health": ["ui/history?last=900"],
        "scrape": ["metrics"],
    }


async def pages(db, scale):
    """Health checks that are asked during one more load show for how long the engine's loop is held."""
    await fill(db, scale)
    with serving(db, scale) as (url, server):
        async with client_of(url) as client:

            async def load(paths):
                for response in await asyncio.gather(*map(client.get, paths)):
                    response.raise_for_status()

            async def worst_check_during(loading):
                times = []
                while not loading.done():
                    times.append(await timed(load(["health"])))
                return round(max(times), 1)

            await asyncio.sleep(2)  # lets the restart's checks of the signals end
            versions = {
                dag["dag_id"]: dag["version"] for dag in (await client.get("ui/dags")).json()["items"]
            }
            for name, paths in requests_of_pages(versions, scale).items():
                cpu = cpu_seconds(server)
                times = [await timed(load(paths)) for _ in range(REPEATS)]
                cpu_ms = round(1e3 * (cpu_seconds(server) - cpu) / REPEATS)
                report(
                    workload="pages",
                    page=name,
                    **summed_up(times),
                    server_cpu_ms=cpu_ms,
                    worst_health_check_ms=await worst_check_during(asyncio.create_task(load(paths))),
                )


async def triggers(db, scale):
    """Each creates a one-task run, and is answered after its commit. The clock stops when all have run."""
    count = int(20_000 * scale)
    with serving(db.with_name(f"triggers-{secrets.token_hex(4)}.db"), scale) as (url, server):
        address = httpx.URL(url)

        # An HTTP library would cost more than the server does, on the same cores.
        async def send(bodies):
            reader, writer = await asyncio.open_connection(address.host, address.port)
            for body in bodies:
                writer.write(
                    f"POST /api/v2/dags/single/dagRuns HTTP/1.1\r\nhost: localhost\r\n"
                    f"authorization: Bearer {TOKEN}\r\ncontent-type: application/json\r\n"
                    f"content-length: {len(body)}\r\n\r\n{body}".encode()
                )
                head = await reader.readuntil(b"\r\n\r\n")
                answer = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
                if not head.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(answer)
            writer.close()

        for ids, template in (("made up", '{"conf": {"n": %d}}'), ("given", '{"dag_run_id": "%d"}')):
            bodies = (template % number for number in range(count))
            async with client_of(url) as client:
                began, cpu = time.perf_counter(), cpu_seconds(server)
                await asyncio.gather(*(send(bodies) for _ in range(CONNECTIONS)))
                while any((await client.get("ui/stats")).json()["runs"].values()):
                    await asyncio.sleep(0.01)
            report(
                workload="triggers",
                run_ids=ids,
                triggers_per_second=round(count / (time.perf_counter() - began)),
                server_cpu_us_each=round(1e6 * (cpu_seconds(server) - cpu) / count),
            )


async def browser(db, scale):
    """From the click or the keystroke until the result is on the page."""
    from playwright.async_api import async_playwright

    await fill(db, scale)
    last = int(50_000 * scale) - 1
    with serving(db, scale) as (url, _):
        async with async_playwright() as driver:
            quiet = ["--disable-background-networking", "--disable-component-update"]
            chromium = await driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
            page = await chromium.new_page(viewport={"width": 1440, "height": 900})
            await page.goto(f"{url}?token={TOKEN}")

            async def show(action, selector):
                await action
                await page.locator(selector).first.wait_for()
                await page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

            for name, action, selector in (
                ("grid of 2,000 tasks", lambda: page.goto(f"{url}#/dags/wide/grid"), "[role=gridcell] a"),
                ("graph of 2,000 tasks", lambda: page.click("text=Graph"), ".node[data-state=success]"),
                ("find a task", lambda: page.fill("[type=search]", "step_19_99"), ".node[aria-current]"),
                ("open it", lambda: page.click(".node[aria-current]"), ".panel .facts"),
                ("timeline of 2,000 tasks", lambda: page.click("text=Timeline"), ".lane .bar"),
                ("map", lambda: page.goto(f"{url}#/dags/mapped/grid?run=0&task=step"), "text=step[0]"),
                ("its next page", lambda: page.click(".panel [aria-label='Next page']"), "text=step[50]"),
                ("its last member", lambda: page.goto(f"{page.url}&index={last}"), ".panel .facts"),
            ):
                report(workload="browser", step=name, ms=round(await timed(show(action(), selector))))


WORKLOADS = {"pages": pages, "triggers": triggers, "browser": browser}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--keep", type=Path, help="Keep the store in this folder, to fill it only once.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as folder:
        db = Path(options.keep or folder, f"operating-{options.scale:g}.db")
        for name in options.workloads or WORKLOADS:
            asyncio.run(WORKLOADS[name](db, options.scale))


if __name__ == "__main__":
    main()
