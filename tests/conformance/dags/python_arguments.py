"""How op_kwargs, the context and default_args reach a function."""

# case: {"conf": {"size": 5}}
import os

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import BaseOperator, DAG, Variable, get_current_context, task


def only_a(a):
    return a


def shadowed(ds, **rest):
    return [ds, rest["extra"], get_current_context()["extra"], rest["templates_dict"]]


class Reads(BaseOperator):
    def execute(self, context):
        return [self.params["size"], self.params["own"], self.owner, self.queue, self.task_type]


with DAG("python_arguments", params={"size": 1}, default_args={"region": "north"}):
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
        Variable.set("python_arguments_own", {"a": 1}, serialize_json=True)
        return [Variable.get("python_arguments_own", "none"), Variable.get("python_arguments_absent", None)]

    from_default_args(), keys(), environment(), attributes(), variables()
