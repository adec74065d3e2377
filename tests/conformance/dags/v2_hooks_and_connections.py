"""Connections from the environment, and the order of hooks around execute."""

# case: {"env": {"AIRFLOW_CONN_CASE_URI": "postgresql://a%40b@Db.Example:5432/main?sslmode=require", "AIRFLOW_CONN_CASE_JSON": "{\"conn_type\": \"http\", \"host\": \"https://example.org\", \"extra\": {\"a\": 1}}"}}
import os
import sys
from pathlib import Path
from datetime import datetime

from airflow import DAG
from airflow.exceptions import AirflowSkipException
from airflow.hooks.base import BaseHook
from airflow.models import BaseOperator
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator


def note(line):
    with open(Path(os.environ["CONFORMANCE_TMP"], "v2_hooks_and_connections.order.events"), "a") as log:
        print(line, file=log)


class Steps(BaseOperator):
    def pre_execute(self, context):
        note("pre")

    def execute(self, context):
        note("execute")
        return 1

    def post_execute(self, context, result=None):
        note("post")


def skip(context):
    raise AirflowSkipException


def describe(conn_id):
    found = BaseHook.get_connection(conn_id)
    return [
        found.conn_type,
        found.host,
        found.port,
        found.schema,
        found.login,
        found.extra_dejson,
        found.get_uri(),
    ]


def absent():
    try:
        BaseHook.get_connection("absent")
    except Exception as error:
        return type(error).__name__


with DAG("v2_hooks_and_connections", start_date=datetime(2024, 1, 1), schedule=None):
    Steps(task_id="steps", on_execute_callback=lambda context: note("callback"))
    BashOperator(task_id="skipped_first", bash_command="false", pre_execute=skip)
    PythonOperator(task_id="uri", python_callable=describe, op_args=["case_uri"])
    PythonOperator(task_id="json", python_callable=describe, op_args=["case_json"])
    PythonOperator(task_id="absent", python_callable=absent)
    PythonOperator(task_id="exits", python_callable=lambda: sys.exit(0))
    BashOperator(
        task_id="template",
        bash_command="echo {{ conn.case_uri.host }} {{ conn.get('case_json').extra_dejson.a }}",
    )
