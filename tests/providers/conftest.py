"""These tests run DAG files in an environment of their own, which `make providers` builds."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ENVIRONMENT = Path(os.environ.get("DOWNWIND_TEST_PROVIDERS", Path(sys.prefix, "providers")))
DAGS = Path(__file__).with_name("dags")
_READ_AS = {2: "from airflow.utils.dates import days_ago\n", 3: "import airflow.sdk\n"}


class Providers:
    python = ENVIRONMENT / "bin" / "python"

    def __init__(self, folder):
        self.folder = folder
        # Nothing of the user's is passed on, so no client finds real credentials, a real engine or a cluster.
        self.environment = {
            "PATH": f"{self.python.parent}:{os.defpath}",
            "HOME": str(folder),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "NO_GCE_CHECK": "true",
        }

    def need(self, provider):
        if not any(ENVIRONMENT.glob(f"lib/*/site-packages/apache_airflow_providers_{provider}-*")):
            pytest.skip(f"Run `make providers MORE_PROVIDERS={provider}` to install this provider.")

    def connect(self, **connections):
        for name, connection in connections.items():
            text = connection if isinstance(connection, str) else json.dumps(connection)
            self.environment[f"AIRFLOW_CONN_{name.upper()}"] = text

    def file(self, name, version=None):
        """A copy of one of the DAG files, with a line that decides which Airflow it is read as."""
        path = self.folder / f"{name}.py"
        path.write_text((DAGS / path.name).read_text() + _READ_AS.get(version, ""))
        return path

    def command(self, *arguments):
        return [self.python, "-m", "downwind", *map(str, arguments)]

    def downwind(self, *arguments):
        options = {"env": self.environment, "cwd": self.folder, "timeout": 110}
        return subprocess.run(self.command(*arguments), capture_output=True, text=True, **options)

    def run(self, name, version=None):
        """Each task's result if it succeeded, and otherwise its state."""
        done = self.downwind("run", self.file(name, version), "--json", "--max-processes", 2)
        self.log = done.stderr
        print(self.log)
        return {
            task["task_id"] + f"[{task['map_index']}]" * (task["map_index"] >= 0): (
                task["xcoms"].get("return_value") if task["state"] == "success" else task["state"].upper()
            )
            for task in json.loads(done.stdout)["tasks"]
        }


@pytest.fixture(scope="session")
def providers_python():
    if not Providers.python.exists():
        pytest.skip("Airflow's providers are not installed. Run `make providers`.")
    return Providers.python


@pytest.fixture
def providers(providers_python, tmp_path):
    return Providers(tmp_path)


@pytest.fixture(params=[2, 3], ids="airflow{}".format)
def version(request):
    """Providers take other paths through their code in each."""
    return request.param
