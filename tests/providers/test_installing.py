"""`downwind providers`, and what `check` says without one. The packages are made here: nothing is fetched."""

import json
import os
import site
import subprocess
import sys
import zipfile

import pytest

from support import downwind

PREFIX = "apache-airflow-providers-"


def make_wheel(folder, name, version, *requires):
    stem = f"{name.replace('-', '_')}-{version}"
    about = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nProvides-Extra: more"]
    files = {
        "METADATA": "\n".join(about + [f"Requires-Dist: {each}" for each in requires]),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[apache_airflow_provider]\ninfo = nowhere:info\n" * name.startswith(PREFIX),
        "RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for file, text in files.items():
            wheel.writestr(f"{stem}.dist-info/{file}", text)


@pytest.fixture
def fresh(providers_python, tmp_path):
    """Runs `downwind providers` in a new environment, which borrows pip and the common libraries."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    borrowed = [*providers_python.parents[1].glob("lib/*/site-packages"), *site.getsitepackages()]
    (packages / "borrow.pth").write_text(
        "".join(f"import site; site.addsitedir({str(p)!r})\n" for p in borrowed)
    )
    needs = ["apache-airflow>=2.11", f"{PREFIX}standard", f"{PREFIX}kettle>=2", "tea-leaves"]
    needs += ['tea-milk; extra == "more"', 'tea-lemon; python_version < "3"']
    make_wheel(tmp_path, f"{PREFIX}tea", "1.0", *needs)
    for version in ("1.0", "2.0"):
        make_wheel(tmp_path, f"{PREFIX}kettle", version, "apache-airflow", "tea-water")
    for name in ("apache-airflow", "tea-leaves", "tea-milk", "tea-lemon", "tea-water"):
        make_wheel(tmp_path, name, "3.0")

    def run(*arguments):
        command = [tmp_path / "venv/bin/python", "-m", "downwind", "providers", *arguments]
        environment = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    run.installed = lambda: sorted(path.stem for path in packages.glob("*.dist-info"))
    return run


def test_a_provider_comes_with_all_that_it_needs_but_airflow(fresh):
    done = fresh("install", "tea[more]")
    assert done.returncode == 0, done.stderr
    assert fresh.installed() == [
        "apache_airflow_providers_kettle-2.0",
        "apache_airflow_providers_tea-1.0",
        *("tea_leaves-3.0", "tea_milk-3.0", "tea_water-3.0"),
    ]
    assert json.loads(fresh("list", "--json").stdout)["kettle"] == "2.0"


def test_a_version_that_was_asked_for_is_never_replaced_in_silence(fresh):
    done = fresh("install", "tea", f"{PREFIX}kettle==1.0")
    assert (done.returncode, "run the command again" in done.stderr) == (1, True)
    assert "apache_airflow_providers_kettle-1.0" in fresh.installed()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "Name a provider"), (["--", "--index-url=x"], "is not a package"), (["standard"], "built into")],
)
def test_bad_requests_are_refused_before_anything_is_installed(arguments, message):
    done = downwind("providers", "install", *arguments)
    assert (done.returncode, message in done.stderr) == (2, True)


def test_check_names_the_command_for_each_way_of_needing_a_provider(tmp_path):
    needs = {
        "from airflow.providers.postgres.operators.postgres import PostgresOperator": "postgres",
        "from airflow.providers.common.sql.operators.sql import SQLCheckOperator": "common-sql",
        "from airflow.operators.http_operator import SimpleHttpOperator": "http",
        "from airflow.operators.mssql_operator import MsSqlOperator": "microsoft-mssql",
        "from airflow.hooks.hive_hooks import HiveCliHook": "apache-hive",
        "from airflow.sdk import task; task.kubernetes": "cncf-kubernetes",
    }
    for line, provider in needs.items():
        (tmp_path / f"needs-{provider}.py").write_text(f"from airflow import DAG\n{line}\n")
    (tmp_path / "everything.py").write_text("from airflow import DAG\nfrom airflow.hooks import *\n")
    errors = json.loads(downwind("check", tmp_path, "--json").stdout)["errors"]
    assert {e["file"]: e["error"].partition("Run: downwind providers install ")[2] for e in errors} == {
        f"needs-{provider}.py": provider for provider in needs.values()
    }
