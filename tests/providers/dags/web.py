from airflow.providers.http.operators.http import HttpOperator, SimpleHttpOperator
from airflow.providers.http.sensors.http import HttpSensor

from airflow import DAG

with DAG("web", default_args={"http_conn_id": "api"}, params={"item": "tea"}):
    for suffix, deferrable in {"": False, "_deferred": True}.items():
        HttpOperator(
            task_id=f"post{suffix}",
            endpoint="echo/{{ params.item }}",
            data="{{ task.task_id }}",
            response_filter=lambda response: response.json(),
            deferrable=deferrable,
        )
        HttpOperator(task_id=f"missing{suffix}", endpoint="missing", method="GET", deferrable=deferrable)
        HttpSensor(
            task_id=f"sensor{suffix}", endpoint=f"late/{suffix}", poke_interval=0.1, deferrable=deferrable
        )
    SimpleHttpOperator(
        task_id="simple", endpoint="echo/", response_filter=lambda response: response.status_code
    )
