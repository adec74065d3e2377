"""`downwind check`."""

import sys
from pathlib import Path
from typing import Any

import typer

from downwind.cli.common import AsJson, DagPath, print_json, reserve_stdout
from downwind.core.plan import DEFAULT_POOL, Plan
from downwind.loading.files import load_path


def check(path: DagPath, as_json: AsJson = False) -> None:
    """Load DAG files without running them, and report what is wrong."""
    out = reserve_stdout() if as_json else sys.stdout
    loaded = load_path(path)
    root = path.expanduser().absolute()
    root = root if root.is_dir() else root.parent
    dags = [_describe(source.plan, Path(source.file).relative_to(root)) for source in loaded.sources.values()]
    if as_json:
        errors = [{"file": file, "error": error} for file, error in loaded.errors]
        print_json({"files": loaded.files, "dags": dags, "errors": errors}, out)
    else:
        for dag in dags:
            print(f"ok     {dag['file']}: DAG {dag['dag_id']}, {_count(len(dag['downstream']), 'task')}")
            print("       " + "; ".join(f"{name}: {_show(value)}" for name, value in dag["settings"].items()))
        for _, error in loaded.errors:
            print(f"error  {error}")
        counts = ((loaded.files, "file"), (dags, "DAG"), (loaded.errors, "error"))
        print(", ".join(_count(len(things), noun) for things, noun in counts))
    raise typer.Exit(1 if loaded.errors else 0)


def _describe(plan: Plan, file: Path) -> dict[str, Any]:
    return {
        "dag_id": plan.dag_id,
        "file": file.as_posix(),
        "downstream": {spec.task_id: spec.downstream for spec in plan.tasks},
        "settings": {
            "max_active_runs": plan.max_active_runs,
            "max_active_tasks": plan.max_active_tasks or plan.max_active_tasks_per_run,
            "executors": sorted({spec.executor for spec in plan.tasks}),
            "on_interrupt": sorted({spec.on_interrupt for spec in plan.tasks}),
            "pools": sorted({spec.pool for spec in plan.tasks} - {DEFAULT_POOL}),
        },
    }


def _show(value: object) -> str:
    return (
        (", ".join(value) or "none")
        if isinstance(value, list)
        else "no limit"
        if value is None
        else str(value)
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
