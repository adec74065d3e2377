"""Runs: triggering, listing and ending them."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from starlette.exceptions import HTTPException

from downwind import Conflict, Engine, RunState
from downwind.plugin import Trigger, encode_conf, to_timestamp
from downwind.queries import DescribeRun, GetPlan, ListRuns, RunSummary, TriggerAndDescribe
from downwind_web.api.common import RUN, changes_of, or_any, seconds_between, text_of
from downwind_web.endpoints import Body, Count, Limit, Moment, Routes

route = Routes("Runs")

_ORDERS = {"id": "created", "start_date": "started", "end_date": "ended", "dag_run_id": "run_id"}
_TRIGGERED_BY = {
    "scheduled": "timetable",
    "backfill": "backfill",
    "asset_triggered": "asset",
    "operator_triggered": "operator",
}


class Run(Struct, kw_only=True):
    dag_id: str
    dag_run_id: str
    dag_display_name: str
    state: RunState
    reason: str | None
    run_type: str
    triggered_by: str | None
    conf: dict[str, Any] | None
    logical_date: datetime | None
    data_interval_start: datetime | None
    data_interval_end: datetime | None
    run_after: datetime | None
    queued_at: datetime | None
    start_date: datetime | None
    end_date: datetime | None
    duration: float | None
    dag_versions: tuple[()] = ()
    bundle_version: None = None
    last_scheduling_decision: None = None
    note: None = None
    partition_date: None = None
    partition_key: None = None
    triggering_user_name: None = None

    @classmethod
    def of(cls, run: RunSummary) -> "Run":
        return cls(
            dag_id=run.dag_id,
            dag_run_id=run.run_id,
            dag_display_name=run.dag_id,
            state=run.state,
            reason=run.reason,
            run_type=run.run_type,
            triggered_by=_TRIGGERED_BY.get(run.run_type),
            conf=run.conf,
            logical_date=run.logical_date,
            data_interval_start=run.data_interval_start,
            data_interval_end=run.data_interval_end,
            run_after=run.run_after,
            queued_at=run.created,
            start_date=run.started,
            end_date=run.ended,
            duration=seconds_between(run.started, run.ended),
        )


class Runs(Struct):
    dag_runs: list[Run]
    total_entries: int


class NewRun(Body):
    dag_run_id: str | None = None
    conf: dict[str, Any] | None = None
    logical_date: Moment | None = None
    data_interval_start: Moment | None = None
    data_interval_end: Moment | None = None
    run_after: Moment | None = None
    note: str | None = None
    partition_key: str | None = None


class RunChange(Body):
    state: Literal["success", "failed"]
    note: str | None = None


@route("POST", "/dags/{dag_id}/dagRuns")
async def trigger_dag_run(engine: Engine, dag_id: str, body: NewRun) -> Run:
    """Create a run, and answer once it is stored. The same run id and conf again give the same run."""
    body.refuse("note", "partition_key")
    date, due, start, end = (
        None if time is None else to_timestamp(time, "A run's time")
        for time in (body.logical_date, body.run_after, body.data_interval_start, body.data_interval_end)
    )
    if (start is None) != (end is None):
        raise HTTPException(422, "Give both ends of the data interval, or neither.")
    interval = None if start is None or end is None else (start, end)
    trigger = Trigger(dag_id, encode_conf(body.conf), body.dag_run_id, date, interval, due)
    return Run.of(await engine.call(TriggerAndDescribe(trigger)))


@route("GET", "/dags/{dag_id}/dagRuns")
async def get_dag_runs(
    engine: Engine,
    dag_id: str,
    state: tuple[RunState, ...] = (),
    run_type: tuple[str, ...] = (),
    run_id_pattern: str = "",
    logical_date_gte: Moment | None = None,
    logical_date_lte: Moment | None = None,
    run_after_gte: Moment | None = None,
    run_after_lte: Moment | None = None,
    start_date_gte: Moment | None = None,
    start_date_lte: Moment | None = None,
    end_date_gte: Moment | None = None,
    end_date_lte: Moment | None = None,
    order_by: str = "id",
    limit: Limit = 50,
    offset: Count = 0,
) -> Runs:
    """The runs of a DAG, or with `~` of all."""
    name = order_by.removeprefix("-")
    listing = ListRuns(
        or_any(dag_id),
        tuple(map(str, state)),
        run_type,
        text_of(run_id_pattern),
        {
            "logical_date": (logical_date_gte, logical_date_lte),
            "run_after": (run_after_gte, run_after_lte),
            "started": (start_date_gte, start_date_lte),
            "ended": (end_date_gte, end_date_lte),
        },
        order_by.removesuffix(name) + _ORDERS.get(name, name),
        limit=limit,
        offset=offset,
    )
    page = await engine.call(listing)
    return Runs(list(map(Run.of, page.items)), page.total)


@route("GET", RUN)
async def get_dag_run(engine: Engine, dag_id: str, dag_run_id: str) -> Run:
    return Run.of(await engine.call(DescribeRun(dag_id, dag_run_id)))


@route("PATCH", RUN)
async def patch_dag_run(
    engine: Engine, dag_id: str, dag_run_id: str, body: RunChange, update_mask: tuple[str, ...] = ()
) -> Run:
    """`failed` cancels a run that has not ended. `success` marks every task a success."""
    body.refuse("note")
    run = await engine.get_run(dag_id, dag_run_id)
    summary = await run.summary()
    if changes_of(body, update_mask, ["state"])["state"] == "success":
        plan = await engine.call(GetPlan(dag_id, summary.version))
        await run.mark([task.task_id for task in plan.tasks], "success")
    elif summary.state is RunState.SUCCESS:
        raise Conflict(f"Run {dag_run_id!r} has already succeeded. To fail it, mark one of its tasks failed.")
    else:
        await run.cancel()
    return Run.of(await run.summary())
