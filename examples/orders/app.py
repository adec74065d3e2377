"""A shop's order service: pay by webhook, approve large orders, ship, and report every night.

    pip install fastapi uvicorn
    uvicorn app:app --app-dir examples/orders --workers 4

    curl localhost:8000/orders/7 -X PUT --json '{"item": "piano", "amount": 4000}'
    curl localhost:8000/webhooks/payment --json '{"order_id": "7", "reference": "pay_123"}'
    curl localhost:8000/orders/7/approval --json '{"by": "finance"}'
    curl localhost:8000/orders/7

Every worker opens the same store. Kill any of them, or all, at any point: the order goes on.
A real service would also authenticate its callers and check the webhook's signature.
"""

import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import BaseModel

from downwind import (
    DAG,
    Conflict,
    DownwindError,
    EmptyOperator,
    Engine,
    InvalidInput,
    NotFound,
    Retention,
    task,
)
from downwind_sensors import ApprovalSensor, SignalSensor

DATA = Path(os.environ.get("ORDERS_DATA", "orders-data"))
NEEDS_APPROVAL_FROM = 1000


class Warehouse:
    """Stands for a client that the service already has, such as a database pool."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def ship(self, key: str, order: dict) -> None:
        """The same key again ships nothing more."""
        self._folder.mkdir(parents=True, exist_ok=True)
        draft = self._folder / f"{quote(key, safe='')}.draft"
        draft.write_text(json.dumps({**order, "at": datetime.now(UTC).isoformat()}))
        draft.replace(draft.with_suffix(".json"))

    def shipped(self, start: datetime, end: datetime) -> list[dict]:
        orders = (json.loads(file.read_text()) for file in self._folder.glob("*.json"))
        return [order for order in orders if start <= datetime.fromisoformat(order["at"]) < end]


with DAG("orders") as orders:
    paid = SignalSensor(task_id="paid", key="paid:{{ run_id }}", timeout=timedelta(days=3))
    approved = ApprovalSensor(
        task_id="approved", prompt="Ship {{ dag_run.conf.item }}?", timeout=timedelta(days=7)
    )

    @task.branch
    async def by_size(dag_run):
        return "approved" if dag_run.conf["amount"] >= NEEDS_APPROVAL_FROM else "small"

    @task(retries=5, retry_delay=timedelta(seconds=30), trigger_rule="none_failed_min_one_success")
    def ship(dag_run, ti, resources):
        # A try that a crash cuts off runs again, so its effect is keyed.
        resources["warehouse"].ship(ti.idempotency_key, {"order_id": dag_run.run_id, **dag_run.conf})

    paid >> by_size() >> [approved, EmptyOperator(task_id="small")] >> ship()


with DAG("nightly_report", schedule="0 2 * * *", start_date=datetime(2025, 1, 1, tzinfo=UTC)) as nightly:

    @task(retries=2)
    def write_report(data_interval_start, data_interval_end, ds, resources):
        shipped = resources["warehouse"].shipped(data_interval_start, data_interval_end)
        report = {"orders": len(shipped), "revenue": sum(order["amount"] for order in shipped)}
        (DATA / f"report-{ds}.json").write_text(json.dumps(report))
        return report

    write_report()


engine = Engine(
    DATA / "state.db",
    [orders, nightly],
    resources={"warehouse": Warehouse(DATA / "shipments")},
    retention=Retention(max_age=timedelta(days=90)),
)
app = FastAPI(lifespan=engine.lifespan)


class Order(BaseModel):
    item: str
    amount: int


class Payment(BaseModel):
    order_id: str
    reference: str


class Approval(BaseModel):
    by: str
    approved: bool = True


@app.put("/orders/{order_id}", status_code=202)
async def place_order(order_id: str, order: Order):
    # The order's id is the run's, so a client that retries gets the same run.
    await engine.trigger(orders, order.model_dump(), run_id=order_id)


@app.get("/orders/{order_id}")
async def show_order(order_id: str, wait: bool = False):
    run = await engine.get_run(orders, order_id)
    report = await (run.wait() if wait else run.report())
    return {"state": report.state, "steps": {step.task_id: step.state for step in report.tasks}}


@app.post("/webhooks/payment", status_code=204)
async def take_payment(payment: Payment):
    await engine.signal(f"paid:{payment.order_id}", payment.reference)


@app.post("/orders/{order_id}/approval", status_code=204)
async def answer(order_id: str, approval: Approval):
    run = await engine.get_run(orders, order_id)
    await (run.approve if approval.approved else run.reject)("approved", by=approval.by)


@app.get("/health")
async def health():
    health = await engine.health()
    return JSONResponse(health.to_json(), 200 if health.ready else 503)


@app.get("/metrics", response_class=PlainTextResponse)
async def metrics():
    return engine.metrics.render()


@app.exception_handler(DownwindError)
async def explain(request: Request, error: DownwindError):
    statuses = {InvalidInput: 400, NotFound: 404, Conflict: 409}
    status = next((status for kind, status in statuses.items() if isinstance(error, kind)), 503)
    return JSONResponse({"detail": str(error)}, status)
