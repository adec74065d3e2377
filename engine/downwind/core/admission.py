"""What the core knows about one DAG, and which of its queued runs may start."""

from heapq import heappop, heappush
from itertools import count

from downwind.core.graph import Graph
from downwind.core.limits import Entry, Limit, Route
from downwind.core.records import Run
from downwind.core.states import RunState

_order = count()


class DagState:
    __slots__ = ("active", "dag_id", "graph", "held", "limits", "paused", "queued", "routes", "runs")

    def __init__(self, dag_id: str) -> None:
        self.dag_id = dag_id
        self.graph: Graph | None = None
        """The current version; None while there is no code for the DAG."""
        self.paused = False
        self.runs: dict[str, Run] = {}
        """The runs in memory: the unfinished ones, and those that are just closing."""
        self.active = 0
        self.queued: list[tuple[float, int, Run]] = []
        self.routes: dict[str, Route] = {}
        self.limits: dict[str, Limit] = {}
        self.held: list[Entry] = []
        """Ready tasks that wait for the DAG to be unpaused, or for their code to come back."""

    def has_room(self) -> bool:
        if self.graph is None or self.paused:
            return False
        limit = self.graph.plan.max_active_runs
        return limit is None or self.active < limit

    def queue(self, run: Run) -> None:
        heappush(self.queued, (_age(run), next(_order), run))

    def keeps_older_run_queued(self, run: Run) -> bool:
        """Whether an older run would start if this one gave up its place."""
        while self.queued and self.queued[0][2].state is not RunState.QUEUED:
            heappop(self.queued)
        limit = self.graph.plan.max_active_runs if self.graph else None
        if not self.queued or limit is None or self.active < limit:
            return False
        first = self.queued[0][2]
        return (_age(first), first.info.key) < (_age(run), run.info.key)

    def next_run(self) -> Run | None:
        """The oldest queued run, if there is room for it."""
        while self.queued and self.has_room():
            run = heappop(self.queued)[2]
            if run.state is RunState.QUEUED:
                return run
        return None


def _age(run: Run) -> float:
    return run.info.run_after if run.info.logical_date is None else run.info.logical_date
