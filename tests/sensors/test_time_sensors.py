from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from downwind import DAG, DagError
from downwind_sensors import DateTimeSensor, DayOfWeekSensor, TimeDeltaSensor, TimeSensor, WaitSensor
from support import results

TUESDAY = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("kind", "options", "hours"),
    [
        (DateTimeSensor, {"target_time": datetime(2030, 2, 1)}, 31 * 24),
        (DateTimeSensor, {"target_time": "{{ ds }}T09:00:00+01:00"}, 8),
        (TimeSensor, {"target_time": time(6)}, 6),
        (TimeSensor, {"target_time": time(12, tzinfo=ZoneInfo("Asia/Tokyo"))}, 3),
        (TimeDeltaSensor, {"delta": timedelta(hours=5)}, 5),
        (TimeDeltaSensor, {"delta": timedelta(hours=5), "post_execute": lambda *_: None}, 5),
        (WaitSensor, {"time_to_wait": 120}, 2),
        (DayOfWeekSensor, {"week_day": {"Saturday", 7}}, 4 * 24),
    ],
)
async def test_it_fires_at_its_time_whatever_happens_meanwhile(virtual_engine, kind, options, hours):
    with DAG("d") as dag:
        kind(task_id="s", **options)
    engine = await virtual_engine(dag, now=TUESDAY)
    run = await engine.trigger(dag, logical_date=TUESDAY)
    await engine.crash(down_for=600)
    report = await engine.finish(run)
    assert (report.state, report.ended) == ("success", TUESDAY + timedelta(hours=hours))


async def test_times_that_have_passed_or_never_come(virtual_engine):
    with DAG("d") as dag:
        TimeDeltaSensor(task_id="due", delta=timedelta(minutes=5), deferrable=True)
        DayOfWeekSensor(task_id="monday", week_day="Monday", use_task_logical_date=True)
        DayOfWeekSensor(task_id="friday", week_day="Friday", use_task_logical_date=True)
        WaitSensor(task_id="too_long", time_to_wait=10, timeout=60, soft_fail=True)
        DateTimeSensor(task_id="garbled", target_time="tomorrow")
    report = await (await virtual_engine(dag, now=TUESDAY)).run(dag, logical_date=TUESDAY - timedelta(days=1))
    assert [task.state for task in report.tasks] == ["success", "success", "failed", "skipped", "failed"]
    assert results(report) == {"due": True}
    assert "target_time must be like" in report.tasks[-1].error


def test_an_unknown_weekday_is_refused():
    with pytest.raises(DagError, match="Monday"):
        DayOfWeekSensor(task_id="s", week_day="Mondy")


@pytest.mark.parametrize("minutes", [0.5, "1.5", float("inf"), "soon"])
async def test_minutes_that_are_not_whole_are_refused_rather_than_cut_short(virtual_engine, minutes):
    with DAG("d") as dag:
        WaitSensor(task_id="s", time_to_wait=minutes)
    [task] = (await (await virtual_engine(dag)).run(dag)).tasks
    assert task.state == "failed"
    assert "whole minutes" in task.error
