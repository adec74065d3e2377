"""The real Docker and Kubernetes providers and clients, against servers that follow those APIs."""

import json
import subprocess

import pytest

from container_apis import Containers, docker_api, kubernetes_api
from loopback import serving
from support import until


@pytest.fixture
def containers(providers):
    containers = Containers(providers.folder, providers.environment["PATH"])
    with serving(docker_api(containers)) as docker, serving(kubernetes_api(containers)) as cluster:
        kube_config = providers.folder / "kube.json"
        kube_config.write_text(
            json.dumps(
                {
                    "current-context": "test",
                    "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                    "clusters": [{"name": "test", "cluster": {"server": cluster}}],
                    "users": [{"name": "test", "user": {"token": "test"}}],
                }
            )
        )
        providers.environment["DOCKER_HOST"] = docker.replace("http", "tcp")
        providers.connect(
            kubernetes_default={"conn_type": "kubernetes", "extra": {"kube_config_path": str(kube_config)}}
        )
        yield containers
        for container in containers.values():
            container.stop()


def test_docker_operator_and_decorator(providers, containers):
    assert providers.run("in_docker") == {
        "echo": "tea",
        "fails": "FAILED",
        "skips": "SKIPPED",
        "old": "old",
        "measure": {"word": "tea", "length": 3},
        "chained": 6,
        "double[0]": 2,
        "double[1]": 4,
    }
    assert "first" in providers.log
    assert all(container.is_removed for container in containers.values())
    [old] = [each.description for each in containers.values() if each.command == ["echo", "old"]]
    assert {"Source": "/srv", "Target": "/data", "Type": "bind", "ReadOnly": True} in old["HostConfig"][
        "Mounts"
    ]


def test_pod_operator_and_decorator(providers, containers, version):
    (providers.folder / "config").mkdir()
    (providers.folder / "config" / "airflow_local_settings.py").write_text(
        "def pod_mutation_hook(pod): pod.metadata.labels['team'] = 'tea'"
    )
    providers.environment["AIRFLOW_HOME"] = str(providers.folder)
    assert providers.run("in_kubernetes", version) == {
        "fails": "FAILED",
        **dict.fromkeys(("deferred", "mapped[0]", "mapped[1]", "shout")),
    }
    for line in ("deferred tea", "index 0", "index 1", "TEA"):
        assert f" {line}\n" in providers.log
    assert [container.is_removed for container in containers.values()] == [True] * 5
    assert {pod.description["metadata"]["labels"]["team"] for pod in containers.values()} == {"tea"}


@pytest.mark.parametrize(
    "operator",
    [
        "docker.operators.docker.DockerOperator(command='sleep 100'",
        "cncf.kubernetes.operators.pod.KubernetesPodOperator(cmds=['sleep', '100'], namespace='shop'",
        "cncf.kubernetes.operators.pod.KubernetesPodOperator(cmds=['sleep', '100'], namespace='shop', "
        "deferrable=True",
    ],
    ids=["docker", "pod", "deferred pod"],
)
async def test_cancelling_a_run_stops_its_container(providers, containers, operator):
    module = operator.partition("(")[0].rpartition(".")[0]
    file = providers.folder / "slow.py"
    file.write_text(
        f"import airflow.sdk, airflow.providers.{module}\n"
        f"with airflow.sdk.DAG('slow'): airflow.providers.{operator}, task_id='slow', image='shop:1')"
    )
    command = providers.command("run", file, "--db", "state.db")
    with subprocess.Popen(command, env=providers.environment, cwd=providers.folder) as engine:
        try:
            await until(lambda: engine.poll() or any(each.process for each in list(containers.values())))
            assert engine.poll() is None
            if "deferrable" in operator:
                await until(lambda: "slow" in providers.downwind("waits", "--db", "state.db").stdout)
            [run] = json.loads(providers.downwind("runs", "list", "--db", "state.db", "--json").stdout)
            providers.downwind("runs", "cancel", "slow", run["run_id"], "--db", "state.db")
            [container] = containers.values()
            await until(lambda: container.exit_code is not None, seconds=30)
        finally:
            engine.kill()
