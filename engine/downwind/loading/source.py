"""A DAG that the engine can run: its Plan, and where its code is."""

from dataclasses import dataclass

from downwind.authoring.compile import compile_dag
from downwind.authoring.dag import DAG
from downwind.core.plan import Plan


@dataclass(frozen=True)
class DagSource:
    plan: Plan
    file: str
    dag: DAG | None = None
    """The code itself, if it is in this process."""

    @classmethod
    def of(cls, dag: DAG, file: str | None = None) -> "DagSource":
        return cls(compile_dag(dag), file or dag.fileloc, dag)
