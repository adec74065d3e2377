"""Puts the commands together."""

from typing import Annotated

import typer

from downwind.cli import backfill, bench, check, next_runs, run, serve

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(run.run)
app.command()(check.check)
app.command()(serve.serve)
app.command()(next_runs.next_runs)
app.command()(backfill.backfill)
app.command()(bench.bench)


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
