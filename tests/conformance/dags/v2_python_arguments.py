"""How op_kwargs, the context and default_args reach a function."""

# case: {"conf": {"size": 5}}
import os
from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.models import BaseOperator, Variable
from airflow.operators.python import PythonOperator, get_current_context


def only_a(a):
    return a


def shadowed(ds, **rest):
    return [ds, rest["extra"], get_current_context()["extra"], rest["templates_dict"]]


class Reads(BaseOperator):
    def execute(self, context):
        return [self.params["size"], self.params["own"], self.owner, self.queue, self.task_type]


with DAG(
    "v2_python_arguments",
    start_date=datetime(2024, 1, 1),
    schedule=None,
    params={"size": 1},
    default_args={"region": "north"},
):
    PythonOperator(task_id="unknown_dropped", python_callable=only_a, op_kwargs={"a": 1, "b": 2})
    PythonOperator(
        task_id="shadowed", python_callable=shadowed, op_kwargs={"ds": "mine", "extra": "{{ ds }}"}
    )
    PythonOperator(task_id="missing", python_callable=only_a)
    Reads(task_id="reads", params={"own": 2})

    @task
    def from_default_args(region, engine="none", resources=3):
        return [region, engine, resources]

    @task
    def keys(**context):
        return sorted(set(context) - {"task_state_store"})

    @task
    def environment():
        return {
            name: os.environ.get(f"AIRFLOW_CTX_{name}") for name in ("TASK_ID", "DAG_OWNER", "TRY_NUMBER")
        }

    @task
    def attributes(ti=None, dag_run=None, dag=None, logical_date=None):
        return {
            "ti": [ti.max_tries, ti.task.task_id, ti.state == "running"],
            "run": [dag_run.run_type == "manual", dag_run.conf, dag_run.logical_date.isoformat()],
            "dag": [dag.owner, dag.catchup, dag.max_active_runs, dag.timezone.name],
            "date": [
                type(logical_date).__name__,
                logical_date.in_timezone("Asia/Tokyo").to_datetime_string(),
            ],
        }

    @task
    def variables():
        return [
            Variable.get("v2_python_arguments_own", "none"),
            Variable.get("v2_python_arguments_absent", None),
        ]

    from_default_args(), keys(), environment(), attributes(), variables()
