import sys
import zipfile
from datetime import UTC, datetime
from functools import cache

import pytest

from downwind import DAG, DagError, EmptyOperator, task
from downwind_operators import ExternalPythonOperator, PythonVirtualenvOperator
from support import results, states


def write_wheel(folder, version):
    with zipfile.ZipFile(folder / f"tiny-{version}-py3-none-any.whl", "w") as wheel:
        info = f"tiny-{version}.dist-info"
        wheel.writestr("tiny.py", f"VERSION = {version!r}")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: tiny\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def error_of(report, task_id):
    return next(one.error for one in report.tasks if one.task_id == task_id)


async def test_an_environment_is_built_once_however_many_tasks_want_it(run_dag, tmp_path):
    write_wheel(tmp_path, "1.0")
    write_wheel(tmp_path, "2.0")
    venvs = tmp_path / "kept vénvs"
    with DAG("d") as dag:

        @task.virtualenv(
            requirements=["tiny=={{ params.version }}"],
            index_urls=[],
            pip_install_options=["--find-links", str(tmp_path)],
            system_site_packages=False,
            venv_cache_path=venvs,
        )
        def look(number: "NotImportedThere"):  # noqa: F821
            import importlib.util
            import os
            import sys

            import tiny

            built = os.stat(os.path.join(sys.prefix, "pyvenv.cfg")).st_mtime_ns
            return [tiny.VERSION, importlib.util.find_spec("downwind") is None, built]

        look.expand(number=[1, 2, 3])

    seen = list(results(await run_dag(dag, {"version": "1.0"})).values())
    assert seen == [["1.0", True, seen[0][2]]] * 3
    assert len(list(venvs.glob("*/complete"))) == 1


async def test_system_site_packages_are_those_of_the_engine(run_dag, tmp_path):
    with DAG("d") as dag:

        @task.virtualenv(venv_cache_path=tmp_path)
        def look():
            import sys

            import msgspec

            return msgspec.__name__, sys.prefix

        look()

    name, prefix = results(await run_dag(dag))["look"]
    assert (name, prefix.startswith(str(tmp_path))) == ("msgspec", True)


async def test_a_missing_python_version_is_named(run_dag, tmp_path):
    def nothing():
        pass

    with DAG("d") as dag:
        PythonVirtualenvOperator(
            task_id="t", python_callable=nothing, python_version="3.0", venv_cache_path=tmp_path
        )
    assert "no python3.0 on the PATH" in error_of(await run_dag(dag), "t")


async def test_arguments_context_and_environment_reach_the_function(run_dag):
    def show(word, *, ds, logical_date, dag_run, params, **rest):
        import os

        text = """
left margin"""
        seen = [word, ds, logical_date.year, dag_run.conf, params, os.environ["MOOD"], text]
        return seen + virtualenv_string_args + [rest["ti"].task_id]  # noqa: F821

    with DAG("d", params={"a": 1}) as dag:
        ExternalPythonOperator(
            task_id="t",
            python=sys.executable,
            python_callable=show,
            op_args=["{{ ds_nodash }}"],
            string_args=["x"],
            env_vars={"MOOD": "fine"},
        )
    report = await run_dag(dag, {"b": 2}, datetime(2024, 3, 1, tzinfo=UTC))
    expected = ["20240301", "2024-03-01", 2024, {"b": 2}, {"a": 1, "b": 2}, "fine", "\nleft margin", "x", "t"]
    assert results(report) == {"t": expected}


async def test_failures_skips_and_branches(run_dag):
    with DAG("d") as dag:

        @task.external_python(python=sys.executable)
        def fails():
            raise ValueError("no tea")

        @task.external_python(python=sys.executable, skip_on_exit_code=7)
        def skips():
            raise SystemExit(7)

        @task.external_python(python="/no/such/python")
        def lost():
            pass

        @task.branch_external_python(python=sys.executable)
        def choose():
            return "left"

        fails(), skips(), lost()
        choose() >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")]

    report = await run_dag(dag)
    assert "ValueError: no tea" in error_of(report, "fails")
    assert "/no/such/python" in error_of(report, "lost")
    assert [states(report)[name] for name in ("skips", "left", "right")] == ["skipped", "success", "skipped"]


def _generator():
    yield


@pytest.mark.parametrize("function", [lambda: 1, _generator, cache(error_of), print])
def test_what_has_no_usable_source_is_refused_when_declared(function):
    with DAG("d"), pytest.raises(DagError, match="cannot run in another Python"):
        ExternalPythonOperator(task_id="t", python=sys.executable, python_callable=function)
