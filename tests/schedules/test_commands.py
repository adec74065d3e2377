import json
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from downwind import DAG, Asset, Engine, InvalidInput, task
from downwind.cli.dates import parse_moment
from support import downwind, until

BERLIN = ZoneInfo("Europe/Berlin")
HOURLY = """from datetime import datetime
from downwind import DAG, task
with DAG("hourly", schedule="0 * * * *", start_date=datetime(2021, 4, 4, 16, 30), catchup=True):
    @task
    def when(ts):
        return ts
    when()
"""
TICKING = """from datetime import timedelta
from downwind import DAG, task
with DAG("tick", schedule=timedelta(seconds=0.2)):
    @task
    def tick():
        print("ticked")
    tick()
"""


@pytest.fixture
def hourly(tmp_path):
    (tmp_path / "hourly.py").write_text(HOURLY)
    return tmp_path / "hourly.py"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-03-15", "2024-03-15T00:00+01:00"),
        ("2024/03/04 06:30", "2024-03-04T06:30+01:00"),
        ("20240304", "2024-03-04T00:00+01:00"),
        ("2024-03-15T06:30Z", "2024-03-15T06:30+00:00"),
        ("2024-03-15 06:30 UTC+2", "2024-03-15T06:30+02:00"),
        ("15 March 2024 6:30pm", "2024-03-15T18:30+01:00"),
        ("March 4, 2024", "2024-03-04T00:00+01:00"),
        ("4 Mar 2024", "2024-03-04T00:00+01:00"),
        ("15/03/2024", "2024-03-15T00:00+01:00"),
        ("3/15/2024", "2024-03-15T00:00+01:00"),
        ("2024-07-01 09:00 America/New_York", "2024-07-01T09:00-04:00"),
    ],
)
def test_dates_are_read_as_people_type_them(text, expected):
    assert parse_moment(text, "--from", BERLIN) == datetime.fromisoformat(expected)


def test_relative_dates_and_whole_days():
    assert (
        parse_moment("yesterday", "--from")
        <= parse_moment("1 day ago", "--from")
        < parse_moment("now", "--to")
    )
    end = parse_moment("2024-03-15", "--to", end_of_day=True)
    assert end + timedelta(microseconds=1) == datetime(2024, 3, 16, tzinfo=UTC)
    assert parse_moment("2024-03-15 00:00", "--to", end_of_day=True) == datetime(2024, 3, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("03/04/2024", "04 March 2024 or 03 April 2024"),
        ("March 2024", "day, month and full year"),
        ("1/2/24", "day, month and full year"),
        ("2024-10-27 02:30", r"02:30:00\+02:00 or 2024-10-27T02:30:00\+01:00"),
        ("2024-03-15 06:30 IST", "several zones"),
        ("2024-03-15 06:30 Mars/Base", "no time zone"),
        ("2024-02-30", "must be a date"),
        ("2024-13-01", "must be a date"),
        ("soon", "must be a date"),
        ("", "must be a date"),
    ],
)
def test_a_bad_or_ambiguous_date_gets_a_message(text, message):
    with pytest.raises(InvalidInput, match=message):
        parse_moment(text, "--from", BERLIN)


def test_next_runs_shows_each_time_and_interval(hourly):
    shown = downwind("next-runs", hourly, "hourly", "--count", 1, "--now", "4 April 2021 16:45").stdout
    assert (
        "Runs on Sun 2021-04-04 18:00 UTC, covering Sun 2021-04-04 17:00 UTC to Sun 2021-04-04 18:00" in shown
    )
    start, end = "2021-04-04T17:00:00+00:00", "2021-04-04T18:00:00+00:00"
    assert json.loads(downwind("next-runs", hourly, "--count", 1, "--json").stdout) == [
        {"run_after": end, "logical_date": start, "start": start, "end": end}
    ]


def test_run_scheduled_takes_the_first_run_and_no_other(hourly, db):
    report = json.loads(downwind("run", hourly, "--scheduled", "--db", db, "--json").stdout)
    assert report["tasks"][0]["xcoms"] == {"return_value": "2021-04-04T17:00:00+00:00"}
    dates = ("--from", "2021-04-04 17:00", "--to", "2021-04-04", "--db", db, "--json")
    plan = json.loads(downwind("backfill", hourly, *dates, "--dry-run").stdout)
    assert [run["action"] for run in plan] == ["keep", *["create"] * 6]
    done = downwind("backfill", hourly, *dates)
    assert (done.returncode, json.loads(done.stdout)["succeeded"]) == (0, 6)


async def test_an_event_posted_from_the_command_line_waits_in_a_stopped_store(db):
    seen = []
    with DAG("listener", schedule=[Asset("rates")]) as dag:
        task(lambda triggering_asset_events: seen.extend(triggering_asset_events["rates"]), task_id="read")()
    async with Engine(db, dag):
        pass
    for _ in range(2):
        assert downwind("post-event", "rates", '{"EUR": 1}', "--key", "k", "--db", db).returncode == 0
    async with Engine(db, dag):
        await until(lambda: seen)
    assert [event.extra for event in seen] == [{"EUR": 1}]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_serve_runs_schedules_beside_a_faulty_file_and_stops_cleanly(tmp_path, db, stop):
    (tmp_path / "tick.py").write_text(TICKING)
    (tmp_path / "faulty.py").write_text("import downwind  # a DAG\nraise SystemExit")
    command = [sys.executable, "-m", "downwind", "serve", tmp_path, "--db", db, "-v", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            output = ""
            while output.count("ticked") < 2:
                output += next(server.stdout)
            server.send_signal(stop)
            output += server.stdout.read()
            assert server.wait() == 0
        finally:
            server.kill()
    assert "faulty.py:2: SystemExit" in output
    assert "Traceback" not in output
