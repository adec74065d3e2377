"""`downwind tasks`."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from downwind.cli import output
from downwind.cli.common import DEFAULT_DB, AsJson, Db
from downwind.cli.runs import Since, Until, dated
from downwind.cli.session import (
    AnyDagId,
    DagId,
    LatestRunId,
    Limit,
    MapIndex,
    Offset,
    States,
    TaskId,
    Yes,
    ask,
    choose_run,
    complete_task_id,
    confirm,
    db_option,
    has_engine,
    operate,
    remind_if_stopped,
)
from downwind.core.errors import InvalidInput, NotFound
from downwind.runtime.calls import Calls
from downwind.runtime.client import RunHandle
from downwind.runtime.commands import InstanceId
from downwind.runtime.queries.dags import DescribeDag, GetPlan
from downwind.runtime.queries.instances import DescribeInstance, ListInstances
from downwind.runtime.queries.outputs import ListXComs
from downwind.runtime.queries.paging import MAX_PAGE, Page
from downwind.runtime.queries.runs import ListRuns

app = typer.Typer(no_args_is_help=True, help="Look into task instances, and repair them.")

AnyTaskId = Annotated[
    str | None,
    typer.Argument(metavar="[TASK_ID]", help="By default, the whole run.", autocompletion=complete_task_id),
]
MapIndexes = Annotated[
    list[int] | None, typer.Option("--map-index", "-i", help="Only this index of mapped tasks. Repeatable.")
]
_NAMED = 20


class FinalState(StrEnum):
    SUCCESS = "success"
    FAILED = "failed"
    SKIPPED = "skipped"


@app.command("list")
def list_tasks(dag_id: DagId, db: Db = DEFAULT_DB, as_json: AsJson = False) -> None:
    """List a DAG's tasks, each after its upstreams."""
    rows = [
        {
            "task_id": spec.task_id,
            "operator": spec.operator,
            "trigger_rule": spec.trigger_rule,
            "pool": spec.pool,
            "retries": spec.retries,
            "downstream": spec.downstream,
        }
        for spec in ask(db, GetPlan(dag_id)).tasks
    ]
    output.show_page(Page(rows, len(rows)), as_json, rows)


@app.command("states-for-dag-run")
@app.command()
def instances(
    dag_id: AnyDagId = None,
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN_ID]", help="By default, all.")] = None,
    task_id: Annotated[str | None, typer.Option("--task", "-t", help="Only this task's.")] = None,
    states: States = None,
    limit: Limit = 100,
    offset: Offset = 0,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """List task instances: of a run, of a DAG or of all."""
    page = ask(db, ListInstances(dag_id, run_id, task_id, tuple(states or ()), limit=limit, offset=offset))
    rows = (
        {
            **({} if run_id else {"dag": instance.dag_id, "run": instance.run_id}),
            "task": output.instance_name(instance.task_id, instance.map_index),
            "state": instance.state,
            "tries": instance.try_number or None,
            "took": output.duration(instance.started, instance.ended),
            "error": instance.error,
        }
        for instance in page.items
    )
    output.show_page(page, as_json, rows)


@app.command()
def state(
    dag_id: DagId,
    task_id: TaskId,
    run_id: LatestRunId = None,
    map_index: MapIndex = -1,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Print a task instance's state."""

    async def work(client: Calls) -> None:
        run = await choose_run(client, dag_id, run_id)
        instance = await client.call(DescribeInstance(dag_id, run.run_id, task_id, map_index))
        output.answer(instance, as_json, instance.state)

    operate(db, work)


@app.command()
def tries(
    dag_id: DagId,
    task_id: TaskId,
    run_id: LatestRunId = None,
    map_index: MapIndex = -1,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """List a task instance's tries."""

    async def work(client: Calls) -> None:
        run = await choose_run(client, dag_id, run_id)
        await client.call(DescribeInstance(dag_id, run.run_id, task_id, map_index))
        found = await run.tries(task_id, map_index)
        rows = (
            {
                "try": one.try_number,
                "state": one.state,
                "started": one.started,
                "took": output.duration(one.started, one.ended),
                "error": one.error,
            }
            for one in found
        )
        output.show_page(Page(found, len(found)), as_json, rows)

    operate(db, work)


@app.command()
def logs(
    dag_id: DagId,
    task_id: TaskId,
    run_id: LatestRunId = None,
    map_index: MapIndex = -1,
    try_number: Annotated[int | None, typer.Option("--try", min=1, help="By default, the latest.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the try ends.")] = False,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Print a try's log. With --json it is {"text": ...}, and with --follow one such line for each piece."""

    def show(text: str) -> None:
        if text or as_json:
            output.answer({"text": text}, as_json, text.removesuffix("\n"))
        else:
            output.note("It has logged nothing.")

    async def work(client: Calls) -> None:
        run = await choose_run(client, dag_id, run_id)
        if follow and await has_engine(client):
            async for text in run.follow_log(task_id, map_index, try_number=try_number):
                show(text)
        else:
            show(await run.log(task_id, map_index, try_number=try_number))

    operate(db, work)


@app.command()
def xcoms(
    dag_id: DagId,
    task_id: TaskId,
    run_id: LatestRunId = None,
    map_index: MapIndex = -1,
    key: Annotated[str | None, typer.Option(help="Print only this one's value, however long it is.")] = None,
    limit: Limit = 100,
    offset: Offset = 0,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """List a task instance's result and the values that it pushed."""

    async def work(client: Calls) -> None:
        run = await choose_run(client, dag_id, run_id)
        page = await client.call(ListXComs(dag_id, run.run_id, task_id, map_index, key, limit, offset))
        if key is not None and page.items:
            return output.say(json.dumps(page.items[0].value))
        rows = (
            {
                "key": xcom.key,
                "value": f"({xcom.size:,} characters)" if xcom.omitted else json.dumps(xcom.value),
            }
            for xcom in page.items
        )
        return output.show_page(page, as_json, rows)

    operate(db, work)


@app.command()
def render(
    dag_id: DagId,
    task_id: TaskId,
    run_id: LatestRunId = None,
    map_index: MapIndex = -1,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Print a task instance's template fields as they render now. It needs a running engine."""

    async def work(client: Calls) -> None:
        run = await choose_run(client, dag_id, run_id)
        output.show_record(await run.rendered_fields(task_id, map_index), as_json)

    operate(db, work)


@app.command()
def explain(
    dag_id: DagId,
    task_id: AnyTaskId = None,
    run_id: LatestRunId = None,
    map_index: MapIndex = -1,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Say why a task is not running or did not succeed, down to the root cause, and how to fix that."""

    async def work(client: Calls) -> None:
        explanation = await (await choose_run(client, dag_id, run_id)).explain(task_id, map_index)
        output.answer(explanation, as_json, explanation.to_text(db_option(db)))
        if task_id is None and (held := (await client.call(DescribeDag(dag_id))).held):
            output.note(f"\nThe DAG's schedule is making no new run. {held}")

    operate(db, work)


@app.command()
def clear(
    dag_id: DagId,
    task_id: Annotated[
        str | None,
        typer.Argument(
            metavar="[TASK_ID]", help="A task or a group; by default all.", autocompletion=complete_task_id
        ),
    ] = None,
    run_id: LatestRunId = None,
    run_option: Annotated[
        str | None, typer.Option("--run-id", "-r", help="The run, if no task is named.")
    ] = None,
    since: Since = None,
    until: Until = None,
    downstream: Annotated[
        bool, typer.Option("--downstream/--no-downstream", "-d", help="With everything after it.")
    ] = True,
    upstream: Annotated[bool, typer.Option("--upstream", "-u", help="With everything before it.")] = False,
    only_failed: Annotated[bool, typer.Option("--only-failed", "-f", help="Leave the others alone.")] = False,
    map_indexes: MapIndexes = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be cleared.")] = False,
    yes: Yes = False,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Run tasks again, in one run or in those of a range of dates. What is not cleared is not repeated."""
    if sum(map(bool, (run_id, run_option, since or until))) > 1:
        raise InvalidInput("Choose the runs in one way: by RUN_ID, by --run-id or by dates.")

    async def clear_all(runs: list[RunHandle], dry_run: bool) -> dict[str, list[InstanceId]]:
        return {
            run.run_id: await run.clear(
                task_id,
                downstream=downstream,
                upstream=upstream,
                only_failed=only_failed,
                map_indexes=map_indexes or None,
                dry_run=dry_run,
            )
            for run in runs
        }

    async def work(client: Calls) -> None:
        if since or until:
            runs = await _runs_between(client, dag_id, since, until)
        else:
            runs = [await choose_run(client, dag_id, run_id or run_option)]
        if not dry_run and not yes and (len(runs) > 1 or not (task_id or only_failed)):
            count = sum(map(len, (await clear_all(runs, dry_run=True)).values()))
            await confirm(f"Clear {count:,} task instances in {len(runs):,} run{'s' * (len(runs) > 1)}?")
        _report("Would clear" if dry_run else "Cleared", await clear_all(runs, dry_run), as_json)
        if not dry_run:
            await remind_if_stopped(client)

    operate(db, work)


@app.command()
def mark(
    dag_id: DagId,
    task_id: TaskId,
    run_id: LatestRunId = None,
    *,
    state: Annotated[FinalState, typer.Option(help="The state to give it.")],
    map_indexes: MapIndexes = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Set a task or a group to a final state, stopping it if it runs. What follows is judged again."""

    async def work(client: Calls) -> None:
        run = await choose_run(client, dag_id, run_id)
        marked = await run.mark(task_id, state.value, map_indexes=map_indexes or None)
        _report(f"Marked {state}", {run.run_id: marked}, as_json)
        await remind_if_stopped(client)

    operate(db, work)


async def _runs_between(client: Calls, dag_id: str, since: str | None, until: str | None) -> list[RunHandle]:
    listing = dated(ListRuns(dag_id, order_by="logical_date", limit=MAX_PAGE), since, until)
    runs: list[RunHandle] = []
    while page := (await client.call(listing)).items:
        runs += [await client.get_run(dag_id, run.run_id) for run in page]
        listing.offset += len(page)
    if not runs:
        raise NotFound(f"DAG {dag_id!r} has no run with a logical date in that range.")
    return runs


def _report(done: str, by_run: dict[str, list[InstanceId]], as_json: bool) -> None:
    lines = []
    for run_id, chosen in by_run.items():
        names = ", ".join(output.instance_name(*instance) for instance in chosen[:_NAMED]) or "nothing"
        more = f" and {len(chosen) - _NAMED:,} more" if len(chosen) > _NAMED else ""
        lines.append(f"{done} in run {run_id}: {names}{more}.")
    listed = [
        {"run_id": run_id, "task_id": task_id, "map_index": map_index}
        for run_id, chosen in by_run.items()
        for task_id, map_index in chosen
    ]
    output.answer(listed, as_json, "\n".join(lines))
