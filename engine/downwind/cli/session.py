"""What the operating commands share: their options, and the way to the engine or its stopped store."""

import asyncio
import os
import re
import shlex
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, TypeVar

import typer

from downwind.cli.common import DEFAULT_DB
from downwind.cli.output import note
from downwind.core.errors import DownwindError, EngineStopped, InvalidInput, NotFound
from downwind.runtime.calls import Calls
from downwind.runtime.client import RunHandle
from downwind.runtime.command import Command
from downwind.runtime.connection import connect, make_passive
from downwind.runtime.engine import Engine
from downwind.runtime.observing.monitor import HasEngine
from downwind.runtime.queries.dags import DescribeDag
from downwind.runtime.queries.paging import MAX_PAGE

R = TypeVar("R")

_PLAIN = re.compile(r"[\w.:+@-]+")


def operate(db: str, work: Callable[[Calls], Awaitable[R]], *, create: bool = False) -> R:
    async def connected() -> R:
        async with make_passive(Engine(db)) if create else connect(db) as client:
            return await work(client)

    return asyncio.run(connected())


def ask(db: str, command: Command[R]) -> R:
    return operate(db, lambda client: client.call(command))


async def choose_run(client: Calls, dag_id: str, run_id: str | None) -> RunHandle:
    if run_id is None:
        newest = (await client.list_runs(dag_id, limit=1)).items
        if not newest:
            held = (await client.call(DescribeDag(dag_id))).held
            why = held or f"Start one: downwind dags trigger {dag_id}"
            raise NotFound(f"DAG {dag_id!r} has no runs yet. {why}")
        run_id = newest[0].run_id
    return await client.get_run(dag_id, run_id)


def db_option(db: str) -> str:
    """What a suggested command needs in order to reach the same store. A URL may have a password in it."""
    return (
        "" if db == os.environ.get("DOWNWIND_DB", DEFAULT_DB) or "://" in db else f" --db {shlex.quote(db)}"
    )


async def has_engine(client: Calls) -> bool:
    return await client.call(HasEngine())


async def require_engine(client: Calls, consequence: str) -> None:
    if not await has_engine(client):
        raise EngineStopped(f"No engine is running on this store. {consequence}")


async def remind_if_stopped(client: Calls) -> None:
    if not await has_engine(client):
        note("No engine is running on this store, so this takes effect when one starts.")


async def confirm(question: str) -> None:
    if not sys.stdin.isatty():
        raise InvalidInput(f"{question} There is no terminal to ask on, so add --yes.")
    note(f"{question} [y/N]")
    # The loop must go on meanwhile, to give way to an engine that starts.
    typed, loop = asyncio.Event(), asyncio.get_running_loop()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise typer.Abort


def _completer(find: Callable[[Calls, str, str], Awaitable[list[str]]]) -> Callable[..., list[str]]:
    def complete(context: typer.Context, incomplete: str) -> list[str]:
        given = context.params
        with suppress(DownwindError):
            names = operate(
                given.get("db") or DEFAULT_DB, lambda c: find(c, given.get("dag_id") or "", incomplete)
            )
            # Shells split and expand what they are offered.
            return [name for name in names if name.startswith(incomplete) and _PLAIN.fullmatch(name)]
        return []

    return complete


async def _dag_ids(client: Calls, _: str, search: str) -> list[str]:
    return [dag.dag_id for dag in (await client.list_dags(search=search)).items]


async def _task_ids(client: Calls, dag_id: str, _: str) -> list[str]:
    return [spec.task_id for spec in (await client.get_plan(dag_id)).tasks]


async def _run_ids(client: Calls, dag_id: str, _: str) -> list[str]:
    return [run.run_id for run in (await client.list_runs(dag_id)).items]


complete_task_id = _completer(_task_ids)

DagId = Annotated[str, typer.Argument(metavar="DAG_ID", autocompletion=_completer(_dag_ids))]
AnyDagId = Annotated[
    str | None,
    typer.Argument(metavar="[DAG_ID]", help="By default, all.", autocompletion=_completer(_dag_ids)),
]
TaskId = Annotated[str, typer.Argument(metavar="TASK_ID", autocompletion=complete_task_id)]
RunId = Annotated[str, typer.Argument(metavar="RUN_ID", autocompletion=_completer(_run_ids))]
LatestRunId = Annotated[
    str | None,
    typer.Argument(
        metavar="[RUN_ID]", help="By default, the newest run.", autocompletion=_completer(_run_ids)
    ),
]
MapIndex = Annotated[int, typer.Option("--map-index", "-i", show_default=False, help="For a mapped task.")]
Limit = Annotated[int, typer.Option(min=1, max=MAX_PAGE, help="How many to list.")]
Offset = Annotated[int, typer.Option(min=0, help="How many to pass over first.")]
States = Annotated[list[str] | None, typer.Option("--state", help="Only those in this state. Repeatable.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
