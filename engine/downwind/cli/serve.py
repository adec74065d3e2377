"""`downwind serve`."""

import asyncio
import logging
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from downwind.cli import common
from downwind.cli.common import DEFAULT_DB, DagPath, Db, Pools
from downwind.cli.files import AirflowVersionOption, as_version
from downwind.cli.terminal import echo
from downwind.cli.tracing import Trace, otlp_provider
from downwind.runtime.engine import Engine
from downwind.runtime.folders import ListFiles


def serve(
    path: DagPath,
    db: Db = DEFAULT_DB,
    pool: Pools = None,
    drain_seconds: Annotated[
        float, typer.Option(min=0, help="How long running tasks get to finish when it is stopped.")
    ] = 5.0,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Log every change of state, and show tasks' output.")
    ] = False,
    airflow_version: AirflowVersionOption = None,
    trace: Trace = False,
) -> None:
    """Run the DAGs in a folder on their schedules, and pick up edits, until stopped."""
    common.own_the_process()
    logging.getLogger("downwind").setLevel(logging.DEBUG if verbose else logging.INFO)
    engine = Engine(
        db,
        path,
        airflow_version=as_version(airflow_version),
        pools=common.parse_pools(pool),
        drain_seconds=drain_seconds,
        capture_output=True,
        tracer_provider=otlp_provider() if trace else None,
        echo=echo if verbose else None,
    )
    asyncio.run(_until_signalled(engine, path, db))


async def _until_signalled(engine: Engine, path: Path, db: str) -> None:
    """The first signal starts the drain, and a second cuts it short."""
    serving = asyncio.create_task(_serve(engine, path, db))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    await asyncio.wait([serving])
    if not serving.cancelled():
        serving.result()
    print("Stopped. Unfinished runs go on at the next start.", file=sys.stderr)


async def _serve(engine: Engine, path: Path, db: str) -> None:
    async with engine:
        files = await engine.call(ListFiles())
        dags, faulty = sum(len(file.dag_ids) for file in files), sum(bool(file.errors) for file in files)
        errors = f" Files with errors: {faulty:,}." if faulty else ""
        print(
            f"Serving {dags:,} DAG{'s' * (dags != 1)} from {path}.{errors} Ctrl-C stops it.", file=sys.stderr
        )
        await asyncio.Future()
