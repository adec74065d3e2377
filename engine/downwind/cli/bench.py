"""`downwind bench`."""

import os
import platform
import sqlite3
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec import DecodeError, json

from downwind.cli import common
from downwind.cli.common import AsJson, Pools
from downwind.core.errors import InvalidInput, suggest

if TYPE_CHECKING:
    from downwind.bench.measure import Request, Result

_BAR = 20


def bench(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...", help="Workloads, as NAME or NAME=SIZE, or `all`. With --dag, DAG ids."
        ),
    ] = None,
    dag: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Time DAGs of this file or folder.")
    ] = None,
    runs: Annotated[int | None, typer.Option(min=1, help="With --dag: how many runs. [default: 100]")] = None,
    at_once: Annotated[
        int | None, typer.Option(min=1, help="With --dag: runs in flight. [default: 1]")
    ] = None,
    conf: Annotated[str | None, typer.Option(metavar="JSON", help="With --dag: each run's conf.")] = None,
    pool: Pools = None,
    scale: Annotated[float, typer.Option(min=0.0001, help="Multiply each size by this.")] = 1.0,
    folder: Annotated[
        Path, typer.Option(help="Put the throwaway store here, on the disk to be timed.")
    ] = Path(),
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the results as JSON.")] = None,
    compare: Annotated[Path | None, typer.Option(metavar="FILE", help="Compare with saved results.")] = None,
    chart: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw an SVG chart.")] = None,
    list_workloads: Annotated[bool, typer.Option("--list", help="List the workloads.")] = False,
    as_json: AsJson = False,
) -> None:
    """Time the standard workloads, or your own DAG, on this machine, with default durability."""
    from downwind.bench.chart import chart as draw
    from downwind.bench.measure import Request
    from downwind.bench.workloads import WORKLOADS

    if list_workloads:
        for name, workload in WORKLOADS.items():
            print(f"{name:14} {workload.describe.format(n=f'{workload.size:,}')}")
        return
    for place in (folder, *(file.parent for file in (save, chart) if file)):
        if not (place.is_dir() and os.access(place, os.W_OK)):
            raise InvalidInput(f"{place.absolute()} is not a folder that can be written to.")
    earlier = _read(compare) if compare else {}
    if dag:
        size, own = (
            max(1, round((runs or 100) * scale)),
            json.encode(common.parse_conf(conf or "{}")).decode(),
        )
        pools = common.parse_pools(pool)
        requests = [
            Request(name, size, str(folder), str(dag), at_once or 1, own, pools)
            for name in names or _dag_ids(dag)
        ]
    elif runs or at_once or conf or pool:
        raise InvalidInput(
            "--runs, --at-once, --conf and --pool go with --dag. Size a workload as in chain=500."
        )
    else:
        requests = [Request(name, max(1, round(size * scale)), str(folder)) for name, size in _sizes(names)]
    results = [_measure(request) for request in requests]
    document = json.format(json.encode({"machine": _machine(), "results": results})).decode()
    print(document if as_json else _table(results, earlier))
    if save:
        save.write_text(document + "\n", "utf-8")
    if chart:
        chart.write_text(draw(results, earlier), "utf-8")


def _sizes(names: list[str] | None) -> list[tuple[str, int]]:
    from downwind.bench.workloads import STANDARD, WORKLOADS

    sizes = []
    for given in WORKLOADS if names == ["all"] else names or STANDARD:
        name, _, size = given.partition("=")
        if name not in WORKLOADS:
            raise InvalidInput(
                f"There is no workload {name!r}. {suggest(name, WORKLOADS)} For a DAG, use --dag."
            )
        if size and not (size.isdecimal() and int(size)):
            raise InvalidInput(f"The size in {given!r} must be a whole number from 1 up.")
        sizes.append((name, int(size or WORKLOADS[name].size)))
    return sizes


def _dag_ids(path: Path) -> list[str]:
    checked = subprocess.run(
        [sys.executable, "-m", "downwind", "check", str(path), "--json"], stdout=subprocess.PIPE
    )
    if not checked.stdout:
        raise typer.Exit(2)
    found = json.decode(checked.stdout)
    if not found["dags"]:
        raise InvalidInput(
            "\n".join(entry["error"] for entry in found["errors"]) or f"There is no DAG in {path}."
        )
    return [entry["dag_id"] for entry in found["dags"]]


def _measure(request: "Request") -> "Result":
    from downwind.bench.measure import Result

    print(f"Timing {request.name}...", file=sys.stderr)
    command = [sys.executable, "-m", "downwind.bench.measure", json.encode(request).decode()]
    done = subprocess.run(command, stdout=subprocess.PIPE)
    if done.returncode:
        raise typer.Exit(1)
    return json.decode(done.stdout, type=Result)


def _read(file: Path) -> dict[str, "Result"]:
    from msgspec import Struct

    from downwind.bench.measure import Result

    class Saved(Struct):
        results: list[Result]

    try:
        return {
            result.name: result for result in json.decode(file.read_text("utf-8-sig"), type=Saved).results
        }
    except (OSError, UnicodeError, DecodeError) as error:
        raise InvalidInput(f"Cannot compare with {file}: {error}. Give a file that --save wrote.") from None


def _machine() -> dict[str, object]:
    from importlib.metadata import version

    versions = {
        "downwind": version("downwind"),
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
    }
    return {**versions, "system": platform.platform(), "cores": os.cpu_count()}


def _table(results: list["Result"], earlier: dict[str, "Result"]) -> str:
    fastest = max(result.tasks_per_s for result in results) or 1
    rows = [
        ["", "size", "tasks/s", "ms/task", "run ms p50", "p90", "p99", "loop ms p99", "max", "MB", "", ""]
    ]
    for result in results:
        times = [
            *(result.run_ms[p] for p in ("p50", "p90", "p99")),
            *(result.loop_delay_ms[p] for p in ("p99", "max")),
        ]
        change = ""
        if (before := earlier.get(result.name)) and before.tasks_per_s:
            other_size = "" if before.size == result.size else f" (size was {before.size:,})"
            ratio = result.tasks_per_s / before.tasks_per_s
            change = f"{ratio - 1:+.0%} against {before.tasks_per_s:,.0f}{other_size}"
        rows.append(
            [
                *(result.name, f"{result.size:,}", f"{result.tasks_per_s:,.0f}", f"{result.ms_per_task:.3f}"),
                *(f"{ms:,.2f}" if ms < 10 else f"{ms:,.0f}" for ms in times),
                *(f"{result.peak_mb:.0f}", "#" * max(1, round(_BAR * result.tasks_per_s / fastest)), change),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = "<" + ">" * 9 + "<<"
    lines = (
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True))
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)
