from textwrap import dedent

import pytest


@pytest.fixture(autouse=True)
def without_the_machines_airflow(monkeypatch):
    monkeypatch.delenv("AIRFLOW_HOME", raising=False)


@pytest.fixture
def project(tmp_path):
    """Writes files into a project, and gives its DAG folder."""

    def write(files):
        for name, text in files.items():
            path = tmp_path / "prøject one" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
        return tmp_path / "prøject one" / "dags"

    return write
