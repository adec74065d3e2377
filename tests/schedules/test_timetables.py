import json
from datetime import UTC, date, datetime, timedelta, timezone
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

import pytest
from dateutil import tz
from dateutil.relativedelta import FR, relativedelta
from hypothesis import given
from hypothesis import strategies as st

import downwind
from downwind import (
    DAG,
    CronDataIntervalTimetable,
    CronTriggerTimetable,
    DagError,
    DeltaTriggerTimetable,
    EmptyOperator,
    EventsTimetable,
    Param,
)
from downwind.loading.source import DagSource
from downwind.loading.timetable import Schedule
from downwind.schedules.cron import Cron

CASES = json.loads((Path(__file__).parents[1] / "conformance/schedules.json").read_text())["cases"]


class Airflow2(DAG):
    catchup = True


class Airflow3(DAG):
    cron_timetable = CronTriggerTimetable
    delta_timetable = DeltaTriggerTimetable


def at(text):
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def schedule_of(dag):
    source = DagSource.of(dag)
    return Schedule(source.plan, source)


async def run_times(dag, count, now="2040-01-01"):
    slots = await schedule_of(dag).upcoming(count, at(now).timestamp())
    return [datetime.fromtimestamp(slot.run_after, dag.timezone) for slot in slots]


def recorded_dag(case):
    spec, zone = case["schedule"], ZoneInfo(case["timezone"])
    deltas = {"timedelta": timedelta, "relativedelta": relativedelta}
    delta = next((kind(**spec[name]) for name, kind in deltas.items() if name in spec), None)
    options = {"interval": timedelta(**spec["interval"])} if "interval" in spec else {}
    options |= {"run_immediately": spec["run_immediately"]} if "run_immediately" in spec else {}
    if spec["type"] in ("plain", "delta"):
        schedule = spec.get("value", delta)
    elif delta is not None:
        schedule = getattr(downwind, spec["type"])(delta, **options)
    else:
        crons = spec.get("crons", [spec.get("cron")])
        schedule = getattr(downwind, spec["type"])(*crons, timezone=zone, **options)
    given = {name: at(case[name]).replace(tzinfo=zone) for name in ("start_date", "end_date") if case[name]}
    given |= {} if case["catchup"] is None else {"catchup": case["catchup"]}
    return (Airflow2 if case["airflow"][0] == "2" else Airflow3)("case", schedule=schedule, **given)


# That one is about Airflow 2's demand for a start date, which a native DAG does not have.
@pytest.mark.parametrize(
    "case", [c for c in CASES if c["name"] != "no_start_date-v2"], ids=lambda c: c["name"]
)
async def test_runs_fall_where_airflow_puts_them(case):
    if "error" in case:
        with pytest.raises(DagError):
            recorded_dag(case)
        return
    schedule = schedule_of(recorded_dag(case))
    slots = await schedule.upcoming(case["n"], at(case["now"]).timestamp())
    assert [(slot.run_after, slot.start, slot.end) for slot in slots] == [
        tuple(at(run[name]).timestamp() for name in ("run_after", "start", "end")) for run in case["runs"]
    ]
    if "manual_at" in case:
        interval = await schedule.manual_interval(at(case["manual_at"]).timestamp())
        assert interval == tuple(at(case["manual_interval"][name]).timestamp() for name in ("start", "end"))


async def test_the_first_run_starts_when_its_interval_ends():
    dag = DAG("d", schedule="0 * * * *", start_date=datetime(2021, 4, 4, 16, 30), catchup=True)
    assert await run_times(dag, 1) == [at("2021-04-04T18:00")]


async def test_fixed_hours_stay_fixed_across_a_clock_change():
    start = datetime(2020, 3, 6, tzinfo=ZoneInfo("America/Los_Angeles"))
    times = await run_times(DAG("d", schedule="0 7,9 * * *", start_date=start, catchup=True), 8)
    assert [(time.day, time.hour) for time in times] == [
        (6, 9), (7, 7), (7, 9), (8, 7), (8, 9), (9, 7), (9, 9), (10, 7),
    ]  # fmt: skip


def test_the_repeated_hour_ends():
    zone = ZoneInfo("Europe/Helsinki")
    second_time = datetime(2017, 10, 29, 3, 45, tzinfo=zone, fold=1)
    assert Cron("30 * * * *", zone.key).after(second_time) == datetime(2017, 10, 29, 4, 30, tzinfo=zone)


async def test_a_half_hour_change_does_not_stop_an_hourly_schedule():
    start = datetime(2024, 4, 7, tzinfo=ZoneInfo("Australia/Lord_Howe"))
    times = await run_times(DAG("d", schedule="@hourly", start_date=start, catchup=True), 8)
    assert [time.hour for time in times][-3:] == [5, 6, 7]


async def test_an_interval_that_ends_in_the_skipped_hour_gets_its_run():
    dag = DAG("d", schedule="30 2 * * *", start_date=datetime(2025, 1, 1), timezone="America/New_York")
    assert await run_times(dag, 1, now="2025-03-09T12:00") == [at("2025-03-09T07:30")]


def test_an_hourly_job_on_one_weekday_is_not_shifted_by_a_change_before_it():
    monday = Cron("0 * * * 1", "Europe/Berlin").after(at("2024-03-29T12:00"))
    assert monday == datetime(2024, 4, 1, tzinfo=ZoneInfo("Europe/Berlin"))


def clock_changes(zone, year):
    """For each change, an instant that is at most an hour before it."""
    days = [datetime(year, 1, 1, tzinfo=UTC) + timedelta(days=day) for day in range(366)]

    def changes(moments):
        return [
            a
            for a, b in pairwise(moments)
            if a.astimezone(zone).utcoffset() != b.astimezone(zone).utcoffset()
        ]

    return [hour for day in changes(days) for hour in changes([day + timedelta(hours=h) for h in range(25)])]


def check_ticks(cron, moment, count):
    ticks = [cron.after(moment)]
    for _ in range(count):
        ticks.append(cron.after(ticks[-1]))
    for earlier, later in pairwise(ticks):
        assert moment < earlier < later, cron
        assert cron.before(later) == earlier, cron
        assert cron.at_or_before(later) == cron.at_or_after(later) == later, cron
    return ticks


def test_daily_runs_strictly_increase_and_come_once_a_day_in_every_zone():
    for name in sorted(available_timezones()):
        for change in clock_changes(ZoneInfo(name), 2024):
            hour = (change + timedelta(hours=1)).astimezone(ZoneInfo(name)).hour
            ticks = check_ticks(
                Cron(f"30 {hour - 1 if hour else 23},{hour} * * *", name), change - timedelta(1), 4
            )
            assert timedelta(hours=46) <= ticks[-1] - ticks[0] <= timedelta(hours=73), name


@given(
    zone=st.sampled_from(sorted(available_timezones()))
    | st.sampled_from(["Australia/Lord_Howe", "Antarctica/Troll"]),
    minutes=st.sampled_from(["0", "15", "*/20", "0,45", "59"]),
    hours=st.sampled_from(["*", "0", "1,2,3", "*/2", "23", "0-4"]),
    year=st.integers(2000, 2035),
)
def test_run_times_strictly_increase_through_any_change(zone, minutes, hours, year):
    for change in clock_changes(ZoneInfo(zone), year) or [datetime(year, 6, 1, tzinfo=UTC)]:
        check_ticks(Cron(f"{minutes} {hours} * * *", zone), change - timedelta(hours=2), 12)


@pytest.mark.parametrize(
    "zone", [ZoneInfo("Asia/Kolkata"), tz.gettz("Asia/Kolkata"), timezone(timedelta(hours=5.5))]
)
async def test_the_start_dates_zone_is_the_schedules(zone):
    dag = DAG("d", schedule="@daily", start_date=datetime(2024, 1, 1, tzinfo=zone), catchup=True)
    assert await run_times(dag, 1) == [at("2024-01-01T18:30")]


async def test_dates_come_from_default_args_or_from_the_tasks():
    with DAG("d", schedule="@daily", default_args={"start_date": date(2024, 1, 5)}, catchup=True) as dag:
        EmptyOperator(task_id="a", end_date=date(2024, 1, 5))
        EmptyOperator(task_id="b", start_date=date(2024, 1, 4), end_date=date(2024, 1, 4))
    assert await run_times(dag, 5) == [at("2024-01-05"), at("2024-01-06")]


async def test_a_relativedelta_may_name_a_weekday():
    dag = DAG("d", schedule=relativedelta(days=1, weekday=FR), start_date=at("2024-03-01"), catchup=True)
    assert await run_times(dag, 2) == [at("2024-03-08"), at("2024-03-15")]


async def test_events_run_in_order_and_then_stop():
    dates = [at("2041-05-01"), at("2039-01-01"), at("2040-02-01")]
    assert await run_times(DAG("d", schedule=EventsTimetable(dates)), 5) == [dates[2], dates[0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schedule": "0 0 30 2 *"}, "never fires"),
        ({"schedule": "0 25 * * *"}, "not valid"),
        ({"schedule": "R 0 * * *"}, "change at each load"),
        ({"schedule": "every day"}, "five cron fields"),
        ({"schedule": 60}, "cron string, a timedelta"),
        ({"schedule": timedelta(hours=-1)}, "negative"),
        ({"schedule": ["table"]}, r"Asset\('name'\)"),
        ({"schedule": "@daily", "timezone": "Europe/Berlim"}, "Did you mean 'Europe/Berlin'"),
        ({"schedule": "@daily", "catchup": True}, "needs a start_date"),
        ({"schedule": "@continuous", "max_active_runs": 2}, "cannot be above 1"),
        ({"start_date": date(2024, 2, 1), "end_date": date(2024, 1, 1)}, "before its start_date"),
        ({"start_date": "2024-01-01"}, "must be a datetime"),
    ],
)
def test_a_bad_schedule_is_refused_when_declared(options, message):
    with pytest.raises(DagError, match=message):
        DAG("d", **options)


def test_a_timetable_refuses_an_unknown_zone():
    with pytest.raises(DagError, match="no time zone"):
        CronDataIntervalTimetable("@daily", "../x")


def test_a_scheduled_dag_needs_defaults_for_its_params():
    with pytest.raises(DagError, match="param 'day' a default"):
        DagSource.of(DAG("d", schedule="@daily", params={"day": Param(type="string")}))
