"""Airflow's recorded runs, with each DAG rewritten to import downwind's own names."""

import json
import re
from datetime import datetime
from pathlib import Path

import pytest

from downwind import ParamValidationError
from downwind.authoring.compile import compile_dag

CASES = Path(__file__).parents[1] / "conformance" / "dags"
NAMES = """
bash_basics branch_direct_join branch_returns branch_to_group callbacks_order default_args_order
execution_timeouts fail_fast_stops groups_nested jinja_native_params map_empty_and_failures
map_expand_reduce map_shapes map_task_group map_zip_map_concat no_logical_date params_rejected
retries_and_exceptions rules_fire_early rules_single_parent rules_skip_cascade run_state_all_done_leaf
setup_teardown short_circuit_modes taskflow_context taskflow_ids taskflow_outputs
teardown_failure_ignored wiring_helpers xcom_pull_shapes xcom_types
v2_branch_operators v2_groups_and_chain v2_mapping v2_retries_callbacks v2_rules_mixed_parents
v2_run_state_watcher v2_short_circuit v2_taskflow_etl v2_teardown_fails_run
""".split()  # noqa: SIM905

# Where native DAGs differ on purpose. Results of branches are left out of the comparison altogether.
NATIVE_RESULTS = {
    ("xcom_types", "take"): lambda recorded: (
        recorded | {"int_keys": "{1: (2, 3)}"}
    ),  # values keep their types
    ("taskflow_context", "by_lookup"): lambda recorded: recorded | {"default": "fallback"},
}
REWRITES = {
    r"from airflow\S*\.bash import": "from downwind_operators import",
    r"from airflow\S* import": "from downwind import",
    r"(start_date=\S*datetime\([^)]*\)|schedule=None|catchup=False),?|import pendulum": "",
    r"none_failed_or_skipped": "none_failed_min_one_success",
    # A thread cannot be killed, so the recorded sleeps would hold the test for their whole length.
    r"seconds=[13]\)": "seconds=0.5)",
    r"sleep\((30|25)\)": "sleep(2)",
}


def native_dag(name):
    source = (CASES / f"{name}.py").read_text()
    for pattern, replacement in REWRITES.items():
        source = re.sub(pattern, replacement, source)
    source = re.sub(rf"^{name}\(\)$", f"built = {name}()", source, flags=re.MULTILINE)
    source = re.sub(
        r"^(with DAG\(.*?\))( as flow)?:$", r"\1 as built:\n    flow = built", source, flags=re.M | re.S
    )
    names = {}
    exec(compile(source, name, "exec"), names)
    return names["built"]


def plain(value):
    if isinstance(value, list):
        return list(map(plain, value))
    if not isinstance(value, dict):
        return value
    if value.get("__classname__") == "builtins.tuple":
        return plain(value["__data__"])
    return {key: plain(item) for key, item in value.items()}


def comparable(tasks, dag):
    return {
        (task["task_id"], task["map_index"]): (
            task["state"],
            task["tries"],
            {} if dag.get_task(task["task_id"]).is_branch else plain(task["xcoms"]),
        )
        for task in tasks
    }


@pytest.mark.parametrize("name", NAMES)
async def test_native_dag_runs_as_it_does_in_airflow(name, run_dag, tmp_path, monkeypatch):
    case = json.loads((CASES / f"{name}.json").read_text())
    for variable, value in {**case["env"], "CONFORMANCE_TMP": str(tmp_path)}.items():
        monkeypatch.setenv(variable, value)
    dag = native_dag(name)
    logical_date = case["logical_date"] and datetime.fromisoformat(case["logical_date"])
    if case["state"] is None:
        with pytest.raises(ParamValidationError):
            await run_dag(dag, case["conf"], logical_date)
        return

    report = await run_dag(dag, case["conf"], logical_date)

    for task in case["tasks"]:
        if adjust := NATIVE_RESULTS.get((name, task["task_id"])):
            task["xcoms"]["return_value"] = adjust(task["xcoms"]["return_value"])
        if task["task_id"] == "uses_run_after":  # recorded on the day that it ran
            task["xcoms"]["return_value"] = report.started.date().isoformat()
    assert comparable(report.tasks, dag) == comparable(case["tasks"], dag)
    assert report.state == case["state"]
    assert {spec.task_id: list(spec.downstream) for spec in compile_dag(dag).tasks} == case["downstream"]
    for key, lines in case.get("events", {}).items():
        if key == "skips":  # Airflow 2, unlike 3, also calls the success callback of a skipped task
            lines = [line for line in lines if not line.startswith("success")]
        assert (tmp_path / f"{name}.{key}.events").read_text().splitlines() == lines
