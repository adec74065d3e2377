"""Turns what was passed as `Engine(dags=...)` into DagSources."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from downwind.authoring.dag import DAG
from downwind.core.errors import DagError
from downwind.loading.files import duplicate_dag, load_path
from downwind.loading.source import DagSource

DagInput = DAG | DagSource | Callable[[], DAG] | str | os.PathLike[str]


def collect(inputs: Iterable[DagInput]) -> list[DagSource]:
    by_id: dict[str, DagSource] = {}
    for source in (source for given in inputs for source in _sources(given)):
        first = by_id.setdefault(source.plan.dag_id, source)
        if first is not source and (first.dag is None or first.dag is not source.dag):
            raise duplicate_dag(first, source)
    return list(by_id.values())


def _sources(given: DagInput) -> list[DagSource]:
    if isinstance(given, DagSource):
        return [given]
    if isinstance(given, DAG):
        return [DagSource.of(given)]
    if isinstance(given, str | os.PathLike):
        loaded = load_path(Path(given))
        if loaded.errors:
            raise DagError("\n".join(error for _, error in loaded.errors))
        return list(loaded.sources.values())
    if hasattr(given, "builds_dag"):
        return [DagSource.of(given())]
    raise DagError(f"dags takes DAG objects, files and folders, not {given!r:.80}.")
