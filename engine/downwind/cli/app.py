"""Puts the commands together."""

from copy import copy
from typing import Annotated

import typer

from downwind.cli import (
    backfill,
    bench,
    care,
    check,
    dags,
    next_runs,
    run,
    runs,
    serve,
    settings,
    tasks,
    top,
    waits,
)

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    run.run,
    check.check,
    serve.serve,
    next_runs.next_runs,
    backfill.backfill,
    bench.bench,
    care.backup,
    care.restore,
    care.integrity,
    care.copy_store,
    top.top,
    top.metrics,
    waits.waits,
    waits.signal,
    waits.post_event,
    waits.approve,
    waits.reject,
):
    app.command()(command)
app.add_typer(dags.app, name="dags")
app.add_typer(runs.app, name="runs")
app.add_typer(tasks.app, name="tasks")
app.add_typer(settings.pools, name="pools")
app.add_typer(settings.variables, name="variables")
app.add_typer(settings.connections, name="connections")


def app_for(arguments: list[str]) -> typer.Typer:
    """Without the commands that these cannot reach, as building them all is a tenth of a query's time."""
    groups = [group for group in app.registered_groups if group.name in arguments[:1]]
    if not groups:
        own = {command.callback.__name__ for command in app.registered_commands if command.callback}
        return app if arguments and arguments[0].replace("-", "_") in own else _with_plugins()
    narrowed = copy(app)
    narrowed.registered_groups, narrowed.registered_commands = groups, []
    return narrowed


def _with_plugins() -> typer.Typer:
    """A plugin adds a group of commands by an entry point that names a Typer."""
    from importlib.metadata import entry_points

    extended = copy(app)
    extended.registered_groups = list(app.registered_groups)
    for point in entry_points(group="downwind.commands"):
        extended.add_typer(point.load(), name=point.name)
    return extended


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("downwind"))
        raise typer.Exit


@app.callback()
def _downwind(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Run Airflow-style DAGs in one process, with their state in one file.

    Exit status: 0 for success, 1 if a run failed or a check found errors, 2 for bad input.
    """
