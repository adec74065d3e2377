"""The options that the commands share, and the reading of their values."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from downwind.core.errors import InvalidInput
from downwind.core.limits import Pool

DagPath = Annotated[Path, typer.Argument(metavar="PATH", help="A DAG file, or a folder of them.")]
DEFAULT_DB = "downwind.db"
Db = Annotated[
    str,
    typer.Option(
        "--db", envvar="DOWNWIND_DB", metavar="STORE", help="A SQLite file, or a postgresql:// URL."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Pools = Annotated[
    list[str] | None,
    typer.Option(
        "--pool", metavar="NAME=SLOTS", help="Define a pool: db=4, or api=10/s for a rate. Repeatable."
    ),
]
DefaultExecutor = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Where tasks run if they do not say, such as process or dask."),
]
MaxProcesses = Annotated[
    int,
    typer.Option(min=1, envvar="AIRFLOW__CORE__PARALLELISM", help="How many tasks run at once in workers."),
]


def parse_conf(text: str, option: str = "--conf") -> dict[str, Any]:
    try:
        conf = json.loads(text)
    except ValueError as error:
        raise InvalidInput(
            f'{option} is not JSON: {error}. Write it like this: {option} \'{{"name": "value"}}\''
        ) from None
    except RecursionError:
        raise InvalidInput(f"{option} is nested too deeply. Flatten it.") from None
    if not isinstance(conf, dict):
        raise InvalidInput(f'{option} must be a JSON object, such as \'{{"name": "value"}}\'.')
    return conf


def parse_pool_size(size: str) -> Pool:
    try:
        return Pool(rate=float(size[:-2])) if size.endswith("/s") else Pool(int(size))
    except ValueError:
        raise InvalidInput(
            f"A pool's size is a number of slots or a rate such as 10/s, not {size!r}."
        ) from None


def parse_pools(definitions: list[str] | None) -> dict[str, Pool]:
    pools = {}
    for definition in definitions or ():
        name, _, size = definition.rpartition("=")
        try:
            if not name:
                raise ValueError
            pools[name] = parse_pool_size(size)
        except ValueError:
            raise InvalidInput(
                f"--pool takes NAME=SLOTS or NAME=RATE/s, such as db=4, not {definition!r}."
            ) from None
    return pools
