"""One DAG hands its result to another as conf, waits for it, and reads its answer.

downwind run examples/pass_data_between_dags.py billing
"""

from downwind import DAG, task
from downwind_operators import TriggerDagRunOperator

with DAG("billing"):

    @task
    async def find_overdue() -> list[str]:
        return ["INV-17", "INV-23"]

    @task
    async def record(run_id_of_child: str, engine=None) -> None:
        child = await engine.get_run("reminders", run_id_of_child)
        print(f"{await child.result('send')} reminders were sent")

    remind = TriggerDagRunOperator(
        task_id="remind",
        trigger_dag_id="reminders",
        conf={"invoices": find_overdue()},
        wait_for_completion=True,
    )
    record(remind.output["trigger_run_id"])

with DAG("reminders"):

    @task
    async def send(params=None) -> int:
        for invoice in params["invoices"]:
            print(f"Reminding about {invoice}")
        return len(params["invoices"])

    send()
