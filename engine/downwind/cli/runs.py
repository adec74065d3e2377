"""`downwind runs`."""

from datetime import UTC, tzinfo
from typing import Annotated

import typer

from downwind.cli import output
from downwind.cli.common import DEFAULT_DB, AsJson, Db
from downwind.cli.dates import parse_moment
from downwind.cli.session import (
    AnyDagId,
    DagId,
    LatestRunId,
    Limit,
    Offset,
    RunId,
    States,
    choose_run,
    db_option,
    operate,
    require_engine,
)
from downwind.core.errors import Conflict
from downwind.core.states import RUN_FINISHED, RunState
from downwind.runtime.calls import Calls
from downwind.runtime.client import RunHandle
from downwind.runtime.explain.findings import command_line
from downwind.runtime.queries.grid import GetGridColumn
from downwind.runtime.queries.paging import Page
from downwind.runtime.queries.runs import ListRuns, RunSummary
from downwind.schedules.zones import find_zone

app = typer.Typer(no_args_is_help=True, help="List, show, wait for and cancel runs.")

Since = Annotated[
    str | None, typer.Option("--start-date", "-s", metavar="DATE", help="The first logical date.")
]
Until = Annotated[str | None, typer.Option("--end-date", "-e", metavar="DATE", help="The last logical date.")]


async def zone_of(client: Calls, dag_id: str | None) -> tzinfo:
    """The zone of a date that is typed without one."""
    return find_zone((await client.dag_status(dag_id)).timezone) if dag_id else UTC


async def dated(client: Calls, listing: ListRuns, since: str | None, until: str | None) -> ListRuns:
    if since is not None or until is not None:
        zone = await zone_of(client, listing.dag_id)
        listing.between["logical_date"] = (
            None if since is None else parse_moment(since, "--start-date", zone),
            None if until is None else parse_moment(until, "--end-date", zone, end_of_day=True),
        )
    return listing


@app.command("list")
def list_runs(
    dag_id: AnyDagId = None,
    states: States = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 50,
    offset: Offset = 0,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    listing = ListRuns(dag_id, tuple(states or ()), limit=limit, offset=offset)

    async def work(client: Calls) -> Page[RunSummary]:
        return await client.call(await dated(client, listing, since, until))

    page = operate(db, work)
    rows = (
        {
            "dag": run.dag_id,
            "run": run.run_id,
            "state": run.state,
            "logical date": run.logical_date,
            "started": run.started,
            "took": output.duration(run.started, run.ended),
        }
        for run in page.items
    )
    output.show_page(page, as_json, rows)


@app.command()
def show(dag_id: DagId, run_id: LatestRunId = None, db: Db = DEFAULT_DB, as_json: AsJson = False) -> None:
    """Show a run and the state of each of its tasks."""

    async def work(client: Calls) -> None:
        await _show(client, await choose_run(client, dag_id, run_id), db, as_json)

    operate(db, work)


@app.command()
def wait(dag_id: DagId, run_id: LatestRunId = None, db: Db = DEFAULT_DB, as_json: AsJson = False) -> None:
    """Wait for a run to end, and show it. The exit status is 1 if it failed."""

    async def work(client: Calls) -> None:
        await wait_and_show(client, await choose_run(client, dag_id, run_id), db, as_json)

    operate(db, work)


@app.command()
def cancel(dag_id: DagId, run_id: RunId, db: Db = DEFAULT_DB, as_json: AsJson = False) -> None:
    """Fail a run: stop its tries and skip what has not started. Teardowns still run."""

    async def work(client: Calls) -> RunSummary:
        run = await client.get_run(dag_id, run_id)
        if (state := (await run.summary()).state) in RUN_FINISHED:
            raise Conflict(f"Run {run_id!r} has already ended in {state}, so there is nothing to cancel.")
        await run.cancel()
        return await run.summary()

    output.answer(operate(db, work), as_json, f"Cancelled run {run_id} of {dag_id}.")


async def wait_and_show(client: Calls, run: RunHandle, db: str, as_json: bool) -> None:
    if (await run.summary()).state not in RUN_FINISHED:
        await require_engine(client, f"Run {run.run_id!r} cannot end until one starts.")
    state = (await run.wait()).state
    await _show(client, run, db, as_json)
    raise typer.Exit(0 if state is RunState.SUCCESS else 1)


async def _show(client: Calls, run: RunHandle, db: str, as_json: bool) -> None:
    column = await client.call(GetGridColumn(run.dag_id, run.run_id))
    if as_json:
        tasks = [{"task_id": task_id, **output.as_plain(cell)} for task_id, cell in column.cells.items()]
        output.answer({**output.as_plain(column.run), "tasks": tasks}, as_json, "")
        return
    failed = (await client.list_task_instances(run.dag_id, run.run_id, states="failed", limit=1000)).items
    errors = {instance.task_id: (instance.error or "").partition("\n")[0] for instance in reversed(failed)}
    output.say(f"{run.dag_id} {run.run_id}: {output.ending(column.run.state, column.run.reason)}\n")
    output.print_table(
        [
            {
                "task": task_id,
                "state": output.tally(cell.mapped) if cell.mapped else cell.state,
                "tries": cell.tries or None,
                "started": cell.started,
                "took": output.duration(cell.started, cell.ended),
                "error": errors.get(task_id),
            }
            for task_id, cell in column.cells.items()
        ]
    )
    if failed:
        command = command_line("tasks explain", run.dag_id, failed[0].task_id, run.run_id)
        output.note(f"\nTo learn why, and what to do: {command}{db_option(db)}")
