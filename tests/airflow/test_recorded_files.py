"""Airflow's recorded runs and schedules, from the same files, unchanged."""

import asyncio
import json
from datetime import datetime
from pathlib import Path
from unittest.mock import ANY

import pytest

from downwind import ParamValidationError
from downwind.cli.files import loaded
from downwind.loading.timetable import Schedule
from downwind.runtime.client import RunHandle, encode_conf
from downwind.runtime.scheduling.commands import TriggerFirstScheduled

RECORDINGS = Path(__file__).parents[1] / "conformance"
RUNS = {path.stem: json.loads(path.read_text()) for path in sorted(RECORDINGS.glob("dags/*.json"))}
SCHEDULES = json.loads((RECORDINGS / "schedules.json").read_text())["cases"]


async def replay(engine, name):
    case = RUNS[name]
    try:
        if case["run_type"] == "scheduled":
            run = RunHandle(engine, await engine.call(TriggerFirstScheduled(name, encode_conf(case["conf"]))))
        else:
            date = case["logical_date"] and datetime.fromisoformat(case["logical_date"])
            run = await engine.trigger(name, case["conf"], logical_date=date)
    except ParamValidationError:
        return None
    return await run.wait()


def plain(value):
    """How an object other than a tuple is stored is each program's own affair."""
    if isinstance(value, list):
        return list(map(plain, value))
    if not isinstance(value, dict):
        return value
    if "__classname__" in value:
        return plain(value["__data__"]) if value["__classname__"] == "builtins.tuple" else ANY
    return {key: plain(item) for key, item in value.items() if key != "skipmixin_key"}


def by_instance(tasks):
    return {(t["task_id"], t["map_index"]): (t["state"], t["tries"], plain(t["xcoms"])) for t in tasks}


def differences(case, report, scratch):
    name, wanted = case["dag_id"], by_instance(case["tasks"])
    got = by_instance(report.tasks) if report else {}
    if name == "no_logical_date":  # such a run is due when it is triggered
        wanted["uses_run_after", -1] = ("success", 1, {"return_value": report.started.date().isoformat()})
    wanted["run"], got["run"] = case["state"], report and report.state
    for key, lines in case.get("events", {}).items():
        wanted[key], got[key] = lines, (scratch / f"{name}.{key}.events").read_text().splitlines()
    return {
        (name, key): (got.get(key), wanted.get(key))
        for key in got | wanted
        if got.get(key) != wanted.get(key)
    }


@pytest.mark.timeout(600)
@pytest.mark.parametrize("version", [2, 3])
async def test_files_run_as_they_do_in_airflow(version, start, tmp_path, monkeypatch):
    """One engine runs them all, since starting one for each would take most of the time."""
    cases = {name: case for name, case in RUNS.items() if case["airflow_version"][0] == str(version)}
    for case in cases.values():
        for variable, value in {**case["env"], "CONFORMANCE_TMP": str(tmp_path)}.items():
            monkeypatch.setenv(variable, value)
    files = [RECORDINGS / "dags" / f"{name}.py" for name in cases]
    engine = await start(*files, airflow_version=version, schedules=False)
    turns, found = asyncio.Semaphore(4), {}

    async def compare(name):
        async with turns:
            found.update(differences(cases[name], await replay(engine, name), tmp_path))

    await asyncio.gather(*map(compare, cases))
    assert found == {}


def schedule_file(case, dag_id):
    schedule = case["schedule"]
    given = repr(schedule.get("value"))
    for kind in schedule.keys() & {"timedelta", "relativedelta"}:
        given = f"{kind}(**{schedule[kind]})"
    options = [
        f"{key}=pendulum.parse({case[key]!r}, tz={case['timezone']!r})"
        for key in ("start_date", "end_date")
        if case[key]
    ]
    options += [] if case["catchup"] is None else [f"catchup={case['catchup']}"]
    return (
        "from datetime import timedelta\nimport pendulum\nfrom dateutil.relativedelta import relativedelta\n"
        f"from airflow import DAG\ndag = DAG({dag_id!r}, schedule={given}, {', '.join(options)})\n"
    )


@pytest.mark.parametrize("version", [2, 3])
async def test_a_plain_schedule_means_what_it_does_in_that_version(version, tmp_path):
    """Timetables that are named outright mean the same in both, and have tests of their own."""
    cases = {
        f"case_{number}": case
        for number, case in enumerate(SCHEDULES)
        if case["airflow"][0] == str(version) and case["schedule"]["type"] in ("plain", "delta")
    }
    for dag_id, case in cases.items():
        (tmp_path / f"{dag_id}.py").write_text(schedule_file(case, dag_id))
    got, wanted = {}, {}
    async with loaded(tmp_path, version) as (sources, _):
        for dag_id, source in sources.items():
            case = cases[dag_id]
            slots = await Schedule(source.plan, source).upcoming(case["n"], instant(case["now"]))
            got[case["name"]] = [(slot.run_after, slot.start, slot.end) for slot in slots]
    for case in cases.values():
        if "error" not in case:
            runs = case["runs"]
            wanted[case["name"]] = [
                tuple(instant(run[key]) for key in ("run_after", "start", "end")) for run in runs
            ]
    assert got == wanted


def instant(text):
    return datetime.fromisoformat(text).timestamp()
