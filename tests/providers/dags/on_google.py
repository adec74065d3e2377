from airflow.providers.google.cloud.hooks.gcs import GCSHook  # noqa: F401
from airflow.providers.google.cloud.operators.bigquery import (
    BigQueryCheckOperator,
    BigQueryExecuteQueryOperator,
    BigQueryInsertJobOperator,
)
from airflow.providers.google.cloud.operators.dataproc import DataprocSubmitJobOperator
from airflow.providers.google.cloud.operators.kubernetes_engine import GKEStartPodOperator
from airflow.providers.google.cloud.sensors.gcs import GCSObjectExistenceSensor
from airflow.providers.google.cloud.transfers.gcs_to_bigquery import GCSToBigQueryOperator

from airflow import DAG

with DAG("google", default_args={"project_id": "shop"}):
    (
        GCSObjectExistenceSensor(task_id="wait", bucket="b", object="{{ ds }}.csv", deferrable=True)
        >> GCSToBigQueryOperator(
            task_id="load", bucket="b", source_objects=["a.csv"], destination_project_dataset_table="d.t"
        )
        >> BigQueryInsertJobOperator(task_id="query", configuration={"query": {"query": "SELECT 1"}})
        >> BigQueryExecuteQueryOperator(task_id="old", sql="SELECT 1", destination_dataset_table="d.t")
        >> BigQueryCheckOperator(task_id="check", sql="SELECT 1")
        >> DataprocSubmitJobOperator(task_id="spark", job={}, region="r")
        >> GKEStartPodOperator(task_id="pod", location="l", cluster_name="c", image="i", name="n")
    )
