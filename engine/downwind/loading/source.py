"""A DAG that the engine can run: its Plan, and where its code is."""

from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from downwind.authoring.compile import compile_dag
from downwind.authoring.dag import DAG
from downwind.core.plan import Plan
from downwind.schedules.asking import AskTimetable


class DagFile(Struct, frozen=True):
    """A file that was found in a folder, with all that another process needs to import it the same way."""

    path: str
    name: str
    """Its path inside the folder."""
    module: str
    import_path: tuple[str, ...]
    """The folder, and then the places where its plugins may be."""
    timeout_seconds: float


@dataclass(frozen=True, eq=False)
class DagSource:
    """Each load of a file gives new ones."""

    plan: Plan
    file: str
    dag: DAG | None = None
    """The code itself, if it is in this process."""
    origin: DagFile | None = None
    """None for a DAG that was given as an object."""
    text: bytes = b""
    """What the file held when it was loaded. By now it may hold something broken."""
    ask_timetable: AskTimetable | None = None
    """How to reach a timetable of the user's own, if the code is in another process."""
    handle: Any = None
    """Its loader's own, for finding the code again."""

    @classmethod
    def of(cls, dag: DAG, origin: DagFile | None = None, text: bytes = b"") -> "DagSource":
        return cls(compile_dag(dag), origin.path if origin else dag.fileloc, dag, origin, text)
