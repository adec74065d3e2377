"""What Airflow has no paths for: signals, approvals, the list of waits, and explain."""

from typing import Any

from msgspec import Struct
from starlette.exceptions import HTTPException

from downwind import Engine, NotFound, Waiting
from downwind.plugin import GetSignal, codec
from downwind.queries import CountWaits, Explain, ListWaits, Step
from downwind_web.api.common import RUN, TASK
from downwind_web.auth import User
from downwind_web.endpoints import Body, Count, Limit, MapIndex, Routes

route = Routes("Waits")


class Signal(Body):
    key: str
    payload: Any = None


class Approval(Body):
    approved: bool
    by: str | None = None
    comment: str = ""


class Waits(Struct):
    waits: list[Waiting]
    total_entries: int


class Explanation(Struct):
    text: str
    steps: list[Step]


@route("POST", "/signals")
async def send_signal(engine: Engine, body: Signal) -> Signal:
    """Wake every sensor on the key, now or later. The same again does nothing; another payload is a 409."""
    await engine.signal(body.key, body.payload)
    return body


@route("GET", "/signals/{key}")
async def get_signal(engine: Engine, key: str) -> Signal:
    payload = await engine.call(GetSignal(key))
    if payload is None:
        raise NotFound(f"The signal {key!r} has not been sent.")
    return Signal(key, codec.to_plain(payload))


@route("POST", TASK + "/approval")
async def answer_approval(
    engine: Engine,
    user: User,
    dag_id: str,
    dag_run_id: str,
    task_id: str,
    body: Approval,
    map_index: MapIndex = -1,
) -> Approval:
    """Approve or reject. `by` is needed unless the host's authentication names the user."""
    by = user.name or body.by
    if by is None:
        raise HTTPException(422, "Say in `by` who answers.")
    if body.by not in (None, by):
        raise HTTPException(403, f"You can answer only as {by!r}. Leave `by` out.")
    run = await engine.get_run(dag_id, dag_run_id)
    answer = run.approve if body.approved else run.reject
    await answer(task_id, by=by, comment=body.comment, map_index=map_index)
    return Approval(body.approved, by, body.comment)


@route("GET", "/waits")
async def get_waits(
    engine: Engine, dag_id: str | None = None, kind: str | None = None, limit: Limit = 50, offset: Count = 0
) -> Waits:
    """What is waiting and on what, oldest run first."""
    counts = await engine.call(CountWaits())
    total = sum(each.count for each in counts if dag_id in (None, each.dag_id) and kind in (None, each.kind))
    # Asking for no more than there are lets the search stop early when few of many match.
    wanted = min(limit, max(total - offset, 0))
    return Waits(await engine.call(ListWaits(dag_id, kind, wanted, offset)), total)


@route("GET", RUN + "/explain")
@route("GET", TASK + "/explain")
async def explain(
    engine: Engine, dag_id: str, dag_run_id: str, task_id: str | None = None, map_index: MapIndex = -1
) -> Explanation:
    """Why a run or a task is not running or did not succeed, down to the root cause, with the fix."""
    found = await engine.call(Explain(dag_id, dag_run_id, task_id, map_index))
    return Explanation(str(found), found.steps)
