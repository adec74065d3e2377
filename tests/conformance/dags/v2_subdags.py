"""A SubDagOperator succeeds or fails with its child run, and may pass its skips on."""

from datetime import datetime

from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.subdag import SkippedStatePropagationOptions, SubDagOperator


def child(name, command, **options):
    subdag = DAG(f"v2_subdags.{name}", start_date=datetime(2024, 1, 1), schedule=None)
    BashOperator(task_id="work", bash_command=command, dag=subdag)
    return SubDagOperator(task_id=name, subdag=subdag, poke_interval=2, **options)


with DAG("v2_subdags", start_date=datetime(2024, 1, 1), schedule=None):
    child("fine", "test {{ ds }}{{ dag_run.conf.n }} = 2024-03-151", conf={"n": 1})
    child("fails", "false") >> EmptyOperator(task_id="blocked")
    skips = child("skips", "exit 99", propagate_skipped_state=SkippedStatePropagationOptions.ALL_LEAVES)
    skips >> EmptyOperator(task_id="skipped")
