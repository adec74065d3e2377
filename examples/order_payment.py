"""An order waits up to three days for its payment, across a restart of the service.

python examples/order_payment.py
"""

import asyncio
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from downwind import DAG, Engine, task
from downwind_sensors import SignalSensor

with DAG("orders") as orders:
    paid = SignalSensor(task_id="paid", key="paid:{{ run_id }}", timeout=timedelta(days=3), soft_fail=True)

    @task(retries=3)
    async def ship(payment: dict, params=None) -> None:
        print(f"Shipping {params['item']}, paid with {payment['amount']}")

    @task(trigger_rule="all_skipped")
    async def restock(params=None) -> None:
        print(f"No payment came, so {params['item']} goes back on the shelf")

    ship(paid.output)
    paid >> restock()


async def main() -> None:
    with TemporaryDirectory() as folder:
        store = Path(folder, "state.db")
        async with Engine(store, orders) as engine:
            await engine.trigger(orders, {"item": "tea"}, run_id="7")

        async with Engine(store, orders) as engine:
            await engine.signal("paid:7", {"amount": 12})  # as the payment provider's webhook would
            run = await engine.get_run(orders, "7")
            print((await run.wait()).state)


if __name__ == "__main__":
    asyncio.run(main())
