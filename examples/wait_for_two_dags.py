"""A report that waits for two other DAGs. Their ends wake it; nothing polls.

python examples/wait_for_two_dags.py
"""

import asyncio
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from downwind import DAG, Engine, task
from downwind_sensors import ExternalTaskMarker, ExternalTaskSensor


@task
async def load(table: str, ds=None) -> None:
    await asyncio.sleep(0.2)
    print(f"Loaded {table} for {ds}")


with DAG("sales") as sales:
    # Clearing `load` then clears the report of the same day too.
    load("sales") >> ExternalTaskMarker(
        task_id="feeds_report", external_dag_id="report", external_task_id="sales"
    )

with DAG("stock") as stock:
    load("stock")

with DAG("report", default_args={"timeout": 3600, "failed_states": ["failed"]}) as report:

    @task
    async def publish(ds=None) -> None:
        print(f"Published the report for {ds}")

    [
        ExternalTaskSensor(task_id="sales", external_dag_id="sales", external_task_id="load"),
        ExternalTaskSensor(task_id="stock", external_dag_id="stock"),
    ] >> publish()


async def main() -> None:
    day = datetime(2030, 1, 31, tzinfo=UTC)
    with TemporaryDirectory() as folder:
        async with Engine(Path(folder, "state.db"), [sales, stock, report]) as engine:
            run = await engine.trigger(report, logical_date=day)
            await engine.trigger(sales, logical_date=day)
            await engine.trigger(stock, logical_date=day)
            print((await run.wait()).state)


if __name__ == "__main__":
    asyncio.run(main())
