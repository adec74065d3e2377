from airflow.decorators import task
from airflow.operators.docker_operator import DockerOperator as OldDockerOperator
from airflow.providers.docker.operators.docker import DockerOperator

from airflow import DAG

with DAG("in_docker", default_args={"image": "shop:1", "auto_remove": "force"}, params={"item": "tea"}):
    DockerOperator(
        task_id="echo", command="sh -c 'echo first; echo $ITEM'", environment={"ITEM": "{{ params.item }}"}
    )
    DockerOperator(task_id="fails", command="sh -c 'exit 3'")
    DockerOperator(task_id="skips", command="sh -c 'exit 3'", skip_on_exit_code=3)
    OldDockerOperator(task_id="old", command="echo old", auto_remove=True, volumes=["/srv:/data:ro"])

    @task.docker(multiple_outputs=True)
    def measure(word):
        return {"word": word, "length": len(word)}

    @task.docker
    def double(number):
        return 2 * number

    double.expand(number=[1, 2])
    double.override(task_id="chained")(measure("{{ params.item }}")["length"])
