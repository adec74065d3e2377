"""Airflow 1.10 imports and arguments, and look-ups of the run and its tasks."""

import airflow
import airflow.utils.dates

from airflow import DAG
from airflow.models import BaseOperator
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator
from airflow.models import DagRun, TaskInstance
from airflow.operators.bash_operator import BashOperator as Bash
from airflow.operators.dummy_operator import DummyOperator
from airflow.operators.python_operator import PythonOperator as Python
from airflow.utils.decorators import apply_defaults
from airflow.utils.state import State


class Old(BaseOperator):
    template_fields = ("text",)

    @apply_defaults
    def __init__(self, text="", *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.text = text
        self.checks = self.inputs = ["own"]

    def execute(self, context):
        self.xcom_push(context, "text", self.text)


def look(ds, **kwargs):
    run, dag, ti = kwargs["dag_run"], kwargs["dag"], kwargs["ti"]
    return {
        "found": [found.run_id for found in DagRun.find(dag_id=dag.dag_id, state=State.RUNNING)],
        "last": [dag.get_last_dagrun(), dag.get_last_dagrun(include_externally_triggered=True).run_id],
        "states": sorted([other.task_id, str(other.state)] for other in run.get_task_instances()),
        "made": str(TaskInstance(dag.get_task("old"), kwargs["execution_date"]).current_state()),
        "any_key": ti.xcom_pull(key=None, task_ids="old"),
        "any_task": ti.xcom_pull(),
        "previous": [ti.previous_ti, str(kwargs["prev_execution_date_success"]), str(kwargs["prev_ds"])],
        "ticks": [str(dag.following_schedule(kwargs["execution_date"])), dag.schedule_interval],
    }


dag = DAG(
    "v2_old_spellings",
    default_args={
        "start_date": airflow.utils.dates.days_ago(15000),
        "provide_context": True,
        "catchup": False,
    },
    schedule_interval="0 5 * * *",
    concurrency=2,
)
(
    Bash(task_id="shell", bash_command="echo {{ yesterday_ds }}", task_concurrency=1, dag=dag)
    >> Old(task_id="old", text="{{ execution_date.year }}", retries="2", dag=dag)
    >> Python(task_id="look", python_callable=look, dag=dag)
    >> DummyOperator(task_id="end", dag=dag)
)
