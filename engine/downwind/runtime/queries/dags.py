"""DAGs, their plans, the files that failed to load, and how DAGs depend on each other."""

from datetime import datetime
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from downwind.core.errors import InvalidInput, NotFound
from downwind.core.names import check_name
from downwind.core.plan import Plan
from downwind.runtime.command import Question
from downwind.runtime.queries.paging import Page, Paged, check_number
from downwind.runtime.queries.runs import LISTED_COLUMNS, RunSummary, run_summary
from downwind.store.protocol import Query

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

_MAX_RECENT_RUNS = 2000


class DagSummary(Struct, frozen=True, kw_only=True):
    dag_id: str
    display_name: str
    description: str
    tags: tuple[str, ...]
    owners: tuple[str, ...]
    file: str
    version: str
    active: bool
    """False once its code has been removed."""
    paused: bool
    schedule: str
    task_count: int
    max_active_runs: int | None
    active_runs: int
    next_run_after: datetime | None = None
    next_data_interval: tuple[datetime, datetime] | None = None
    errors: list[str]
    """Why its file does not load, or why it is not scheduled."""
    recent_runs: list[RunSummary]
    """Newest first."""


class SearchDags(Paged[Page[DagSummary]]):
    """In the order of their ids."""

    search: str = ""
    """Part of the id or of the display name."""
    tags: tuple[str, ...] = ()
    """Any of them."""
    paused: bool | None = None
    active: bool | None = None
    recent_runs: int = 10

    async def apply(self, leader: "Leader") -> Page[DagSummary]:
        check_number("recent_runs", self.recent_runs, 0, 100)
        search = self.search.casefold()
        dag_ids = [
            dag_id
            for dag_id, source in sorted(leader.catalog.sources.items())
            if (search in dag_id.casefold() or search in source.plan.display_name.casefold())
            and (not self.tags or set(self.tags) & set(source.plan.tags))
            and self.paused in (None, leader.machine.dag(dag_id).paused)
        ]
        return Page(await _summaries(leader, list(self.cut(dag_ids)), self.recent_runs), len(dag_ids))


class DescribeDag(Question[DagSummary]):
    dag_id: str

    async def apply(self, leader: "Leader") -> DagSummary:
        leader.catalog.source(self.dag_id)
        return (await _summaries(leader, [self.dag_id], 10))[0]


class GetPlan(Question[Plan]):
    dag_id: str
    version: str | None = None
    """By default the current one."""

    async def apply(self, leader: "Leader") -> Plan:
        check_name("The DAG id", self.dag_id, InvalidInput)
        if self.version is None:
            return leader.catalog.source(self.dag_id).plan
        check_name("The version", self.version, InvalidInput)
        sql = "SELECT 1 FROM plans WHERE version = ? AND dag_id = ?"
        if await leader.browse(Query(sql, (self.version, self.dag_id))) == [[]]:
            raise NotFound(f"DAG {self.dag_id!r} has no version {self.version!r}.")
        return (await leader.catalog.graphs({self.version}))[self.version].plan


class ImportFailure(Struct, frozen=True):
    file: str
    error: str
    dag_ids: list[str]
    """Those that go on with their last good version."""


class ListImportErrors(Paged[Page[ImportFailure]]):
    async def apply(self, leader: "Leader") -> Page[ImportFailure]:
        errors = [(report, error) for report in leader.folders.reports for error in report.errors]
        mask = leader.logs.mask
        return Page(
            [ImportFailure(r.name, mask(error), r.dag_ids) for r, error in self.cut(errors)], len(errors)
        )


class DagDependency(Struct, frozen=True, order=True):
    upstream: str
    """A DAG id; empty for an asset that no DAG puts out."""
    downstream: str
    """A DAG id; empty for an asset that no DAG listens to."""
    kind: Literal["sensor", "trigger", "asset"]
    via: str
    """The sensor's or the trigger's task id, or the asset's name."""


class ListDependencies(Question[list[DagDependency]]):
    """A DAG id that is a template is not known until its task runs, so it is left out."""

    async def apply(self, leader: "Leader") -> list[DagDependency]:
        found = set()
        producers: dict[str, set[str]] = {}
        consumers: dict[str, set[str]] = {}
        for plan in [source.plan for source in leader.catalog.sources.values()]:
            for asset in plan.schedule.assets.assets() if plan.schedule.assets else ():
                consumers.setdefault(asset, set()).add(plan.dag_id)
            for spec in plan.tasks:
                if spec.waits_for_dag:
                    found.add(DagDependency(spec.waits_for_dag, plan.dag_id, "sensor", spec.task_id))
                if spec.triggers_dag:
                    found.add(DagDependency(plan.dag_id, spec.triggers_dag, "trigger", spec.task_id))
                for asset in spec.outlets:
                    producers.setdefault(asset, set()).add(plan.dag_id)
        found.update(
            DagDependency(producer, consumer, "asset", asset)
            for asset in producers.keys() | consumers.keys()
            for producer in producers.get(asset, [""])
            for consumer in consumers.get(asset, [""])
        )
        return sorted(found)


async def _summaries(leader: "Leader", dag_ids: list[str], recent: int) -> list[DagSummary]:
    recent = min(recent, _MAX_RECENT_RUNS // max(len(dag_ids), 1))
    sql = f"SELECT {LISTED_COLUMNS} FROM runs WHERE dag_id = ? ORDER BY run_key DESC LIMIT ?"
    found = await leader.browse(*(Query(sql, (dag_id, recent)) for dag_id in dag_ids))
    errors = {dag_id: r.errors for r in leader.folders.reports if r.errors for dag_id in r.dag_ids}
    summaries = []
    for dag_id, runs in zip(dag_ids, found, strict=True):
        source, state = leader.catalog.sources[dag_id], leader.machine.dag(dag_id)
        plan = source.plan
        summaries.append(
            DagSummary(
                dag_id=dag_id,
                display_name=plan.display_name or dag_id,
                description=plan.description,
                tags=plan.tags,
                owners=plan.owners,
                file=source.file,
                version=state.graph.version if state.graph else "",
                active=True,
                paused=state.paused,
                schedule=plan.schedule.summary,
                task_count=len(plan.tasks),
                max_active_runs=plan.max_active_runs,
                active_runs=state.active,
                errors=list(
                    map(leader.logs.mask, filter(None, [*errors.get(dag_id, ()), plan.schedule.refusal]))
                ),
                recent_runs=[run_summary(leader, row) for row in runs],
            )
        )
    return summaries
