"""`downwind run`."""

import asyncio
import logging
import signal
import sys
from contextlib import ExitStack, nullcontext
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from downwind.cli import common
from downwind.cli.common import AsJson, DagPath, Pools
from downwind.cli.summary import print_summary, show_progress
from downwind.cli.terminal import echo
from downwind.core.errors import DagError, InvalidInput, NotFound, suggest
from downwind.core.states import RunState, TaskState
from downwind.loading.files import Loaded, load_path
from downwind.runtime.client import RunHandle
from downwind.runtime.commands import UnfinishedRuns
from downwind.runtime.engine import Engine
from downwind.runtime.reports import RunReport, Try

_TRACEBACKS_SHOWN = 5


def run(
    path: DagPath,
    dag_id: Annotated[
        str | None, typer.Argument(metavar="[DAG_ID]", help="Needed if PATH has several DAGs.")
    ] = None,
    conf: Annotated[str | None, typer.Option(metavar="JSON", help="The run's conf.")] = None,
    logical_date: Annotated[
        str | None, typer.Option(metavar="DATE", help="The date that the run stands for.")
    ] = None,
    run_id: Annotated[
        str | None, typer.Option(help="With --db, a run of this id is joined if it exists.")
    ] = None,
    db: Annotated[
        str | None, typer.Option(metavar="FILE", help="Keep the state here, and resume from it.")
    ] = None,
    pool: Pools = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log every change of state.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run one DAG to its end. With --db, the same command again resumes a run that was cut off."""
    out = common.reserve_stdout() if as_json else sys.stdout
    common.own_the_process()
    logging.getLogger("downwind").setLevel(logging.DEBUG if verbose else logging.WARNING)
    request = {
        "conf": None if conf is None else common.parse_conf(conf),
        "logical_date": None if logical_date is None else common.parse_moment(logical_date, "--logical-date"),
        "run_id": run_id,
    }
    pools = common.parse_pools(pool)
    loaded = load_path(path)
    dag_id = _choose(loaded, path, dag_id)
    with ExitStack() as stack:
        store = db or Path(stack.enter_context(TemporaryDirectory(prefix="downwind-")), "run.db")
        engine = Engine(store, [loaded.sources[dag_id]], pools=pools, capture_output=True, echo=echo)
        try:
            report, failures = asyncio.run(
                _run(engine, dag_id, request, live=sys.stderr.isatty() and not as_json)
            )
        except (KeyboardInterrupt, asyncio.CancelledError):
            print("Stopped." + (" The same command resumes the run." if db else ""), file=sys.stderr)
            raise typer.Exit(130) from None
    if as_json:
        common.print_json(report.to_json(), out)
    else:
        print_summary(report, failures)
    raise typer.Exit(0 if report.state is RunState.SUCCESS else 1)


def _choose(loaded: Loaded, path: Path, dag_id: str | None) -> str:
    errors = "\n".join(error for _, error in loaded.errors)
    if dag_id is None and len(loaded.sources) == 1 and not errors:
        return next(iter(loaded.sources))
    if dag_id in loaded.sources and f"DAG {dag_id!r} is defined" not in errors:
        return dag_id
    if errors:
        raise DagError(errors)
    if not loaded.sources:
        raise InvalidInput(
            f"There is no DAG in {path}. Write one in a `with DAG(...)` block, or call your @dag function."
        )
    if dag_id is None:
        raise InvalidInput(
            f"{path} has several DAGs, so name one after the path. {suggest('', loaded.sources)}"
        )
    raise NotFound(f"There is no DAG {dag_id!r} in {path}. {suggest(dag_id, loaded.sources)}")


async def _run(
    engine: Engine, dag_id: str, request: dict[str, Any], *, live: bool
) -> tuple[RunReport, list[Try]]:
    main = asyncio.current_task()
    assert main is not None
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, main.cancel)
    async with engine:
        run = await _resume(engine, dag_id, **request) or await engine.trigger(dag_id, **request)
        async with show_progress(engine, run) if live else nullcontext():
            report = await run.wait()
        failed = [task for task in report.tasks if task.state is TaskState.FAILED][:_TRACEBACKS_SHOWN]
        histories = [await run.tries(task.task_id, task.map_index) for task in failed]
        return report, [tries[-1] for tries in histories if tries]


async def _resume(
    engine: Engine,
    dag_id: str,
    conf: dict[str, Any] | None,
    logical_date: datetime | None,
    run_id: str | None,
) -> RunHandle | None:
    """The run that the same command left unfinished. One with an id is found by triggering it again."""
    if run_id is None and logical_date is None:
        for info in await engine.call(UnfinishedRuns(dag_id)):
            run = RunHandle(engine, info)
            if info.run_type == "manual" and run.conf == (conf or {}):
                print(f"Resuming run {run.run_id}.", file=sys.stderr)
                return run
    return None
