from airflow.decorators import task
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from kubernetes.client import V1EnvVar

from airflow import DAG

defaults = {
    "image": "shop:1",
    "namespace": "shop",
    "poll_interval": 0.1,
    "startup_check_interval_seconds": 0.1,
}

with DAG("in_kubernetes", default_args=defaults, params={"item": "tea"}):
    KubernetesPodOperator(task_id="fails", cmds=["sh", "-c", "exit 3"])
    KubernetesPodOperator(
        task_id="deferred",
        cmds=["sh", "-c", "sleep 3; echo deferred $ITEM"],
        env_vars={"ITEM": "{{ params.item }}"},
        deferrable=True,
    )
    KubernetesPodOperator.partial(
        task_id="mapped", cmds=["sh", "-c"], env_vars=[V1EnvVar(name="INDEX", value="{{ ti.map_index }}")]
    ).expand(arguments=[["echo index $INDEX"]] * 2)

    @task.kubernetes(do_xcom_push=False)
    def shout(word):
        print(word.upper())

    shout("{{ params.item }}")
