"""Conventions of Airflow's API that several topics share."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from msgspec import UNSET, Struct
from msgspec.structs import asdict
from starlette.exceptions import HTTPException

RUN = "/dags/{dag_id}/dagRuns/{dag_run_id}"
TASK = RUN + "/taskInstances/{task_id}"


def or_any(name: str) -> str | None:
    return None if name == "~" else name


def text_of(pattern: str) -> str:
    """The text that a `..._pattern` parameter looks for."""
    text = "" if pattern == "~" else pattern.strip("%")
    if "%" in text or "|" in text:
        raise HTTPException(422, "A pattern is text to look for. It cannot have `|`, or `%` in its middle.")
    return text


def seconds_between(start: datetime | None, end: datetime | None) -> float | None:
    return (end - start).total_seconds() if start and end else None


def changes_of(body: Struct, update_mask: Sequence[str], changeable: Collection[str]) -> dict[str, Any]:
    """The fields that a PATCH sets: those that were sent, narrowed down by the mask."""
    if unknown := [name for name in update_mask if name not in changeable]:
        raise HTTPException(422, f"`update_mask` can name {', '.join(changeable)}; not {unknown[0][:80]!r}.")
    fields = asdict(body)
    return {name: fields[name] for name in update_mask or changeable if fields[name] is not UNSET}


def check_stored(kind: str, name: str, source: str) -> None:
    """What the engine or the environment gives wins over the store, so a change would have no effect."""
    if source != "store":
        raise HTTPException(409, f"The {kind} {name!r} is given by the {source}. Change it there.")
