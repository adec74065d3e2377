import os
from datetime import datetime

from airflow.contrib.hooks.slack_webhook_hook import SlackWebhookHook
from airflow.contrib.operators.slack_webhook_operator import SlackWebhookOperator
from airflow.hooks.http_hook import HttpHook
from airflow.hooks.S3_hook import S3Hook
from airflow.hooks.sqlite_hook import SqliteHook
from airflow.operators.check_operator import ValueCheckOperator
from airflow.operators.http_operator import SimpleHttpOperator
from airflow.operators.python_operator import PythonOperator
from airflow.operators.sensors import SqlSensor
from airflow.operators.sqlite_operator import SqliteOperator

from airflow import DAG

dag = DAG("before_providers", start_date=datetime(2020, 1, 1), schedule_interval=None)


def use_hooks(**context):
    s3, bucket = S3Hook(), os.environ["AIRFLOW_VAR_BUCKET"]
    s3.create_bucket(bucket)
    s3.load_string("tea", "key", bucket)
    SlackWebhookHook(http_conn_id="chat", message="From the hook", channel="#shop").execute()
    status = HttpHook("GET", "api").run("echo/").status_code
    return [s3.read_key("key", bucket), SqliteHook("shop").get_first("SELECT n FROM t")[0], status]


(
    SqliteOperator(task_id="create", sqlite_conn_id="shop", sql="CREATE TABLE t AS SELECT 5 AS n", dag=dag)
    >> SqlSensor(task_id="sensor", conn_id="shop", sql="SELECT n FROM t", dag=dag)
    >> ValueCheckOperator(task_id="check", conn_id="shop", sql="SELECT n FROM t", pass_value=5, dag=dag)
    >> PythonOperator(task_id="hooks", python_callable=use_hooks, provide_context=True, dag=dag)
    >> SimpleHttpOperator(task_id="http", http_conn_id="api", endpoint="echo/old", xcom_push=True, dag=dag)
    >> SlackWebhookOperator(
        task_id="slack", http_conn_id="chat", webhook_token="/T/other", message="{{ dag.dag_id }}", dag=dag
    )
)
