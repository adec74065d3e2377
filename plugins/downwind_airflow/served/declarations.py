"""What files use only to describe a task: its executor, its lineage, and where it is being declared."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import downwind
from downwind.plugin import group_for


@dataclass
class LocalExecutor:
    """Sub-DAGs are given one. Like the names of Airflow's executors, each means a worker process."""

    parallelism: int | None = None


class SequentialExecutor(LocalExecutor):
    pass


class CeleryExecutor(LocalExecutor):
    pass


AUTO = "auto"


@dataclass
class File:
    url: str
    type_hint: str | None = None


class Table(SimpleNamespace):
    """Lineage is not collected, so it only keeps what it is given."""


class DagContext:
    @staticmethod
    def get_current_dag() -> downwind.DAG | None:
        group = group_for(None, None)
        return group.dag if group else None

    get_current = get_current_dag


class TaskGroupContext:
    @staticmethod
    def get_current_task_group(dag: Any) -> downwind.TaskGroup | None:
        return group_for(dag, None)

    get_current = get_current_task_group
