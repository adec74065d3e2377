"""What the callbacks of a task and of a DAG find in their context."""

import os
from pathlib import Path
from datetime import datetime

from airflow import DAG
from airflow.operators.python import PythonOperator


def note(name, *parts):
    with open(Path(os.environ["CONFORMANCE_TMP"], f"v2_callback_context.{name}.events"), "a") as log:
        print(*parts, file=log)


def of_task(context):
    ti = context["task_instance"]
    note(
        "task",
        ti.task_id,
        ti.state == "failed",
        context["exception"],
        ti.xcom_pull(task_ids="fails", key="k"),
    )
    note(
        "task",
        context["task"].op_kwargs["day"],
        context["dag_run"].run_id,
        bool(ti.log_url),
        ti.end_date is None,
    )


def of_dag(context):
    note(
        "dag",
        context["task_instance"].task_id,
        context["ds"],
        context["reason"],
        str(context["dag_run"].state),
    )


def fails(day, ti):
    ti.xcom_push("k", "v")
    raise ValueError("boom")


with DAG("v2_callback_context", start_date=datetime(2024, 1, 1), schedule=None, on_failure_callback=of_dag):
    PythonOperator(
        task_id="fails", python_callable=fails, op_kwargs={"day": "{{ ds }}"}, on_failure_callback=of_task
    )
