import asyncio
import threading
from collections import defaultdict
from datetime import timedelta
from itertools import pairwise

import pytest

from downwind import (
    DAG,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    BaseOperator,
    BaseSensorOperator,
    DagError,
    EmptyOperator,
    PokeReturnValue,
    task,
)
from downwind_sensors import BashSensor, PythonSensor
from support import results, states

MODES = ["poke", "reschedule", "deferrable"]


class ThirdTime(BaseSensorOperator):
    pokes = 0

    def poke(self, context):
        self.pokes += 1
        return PokeReturnValue(self.pokes == 3, self.pokes)


async def test_pokes_values_timeouts_and_soft_failure_match_airflow(virtual_engine):
    with DAG("d", default_args={"poke_interval": 0.1, "retry_delay": timedelta(0)}) as dag:

        @task.sensor
        def with_value():
            return PokeReturnValue(is_done=True, xcom_value={"file": "a.csv"})

        @task.sensor
        async def plain_true():
            return True

        @task.sensor(retries=1)
        def raises_once(ti=None):
            if ti.try_number == 1:
                raise OSError("connection reset")
            return True

        ThirdTime(task_id="third_time")
        with_value(), plain_true(), raises_once()
        never = {"python_callable": lambda: False, "timeout": 0.5, "retries": 2}
        PythonSensor(task_id="times_out", **never) >> EmptyOperator(task_id="after_timeout")
        PythonSensor(task_id="soft", soft_fail=True, **never) >> EmptyOperator(task_id="after_soft")

    report = await (await virtual_engine(dag)).run(dag)
    assert {task.task_id: (task.state, task.tries) for task in report.tasks} == {
        "third_time": ("success", 1),
        "with_value": ("success", 1),
        "plain_true": ("success", 1),
        "raises_once": ("success", 2),
        "times_out": ("failed", 1),
        "after_timeout": ("upstream_failed", 0),
        "soft": ("skipped", 1),
        "after_soft": ("skipped", 0),
    }
    assert results(report) == {"third_time": 3, "with_value": {"file": "a.csv"}}


async def test_reschedule_mode_starts_each_check_on_a_fresh_instance(virtual_engine):
    with DAG("d") as dag:
        ThirdTime(task_id="s", mode="reschedule", timeout=600)
    assert states(await (await virtual_engine(dag)).run(dag)) == {"s": "failed"}


@pytest.mark.parametrize("mode", MODES)
async def test_a_timeout_is_final_and_outlives_retries_and_crashes(virtual_engine, mode):
    seen = []
    with DAG("d") as dag:

        @task.sensor(mode=mode, timeout=600, retries=2, retry_delay=100, on_failure_callback=seen.append)
        async def never(ti=None):
            assert ti.try_number > 1

        never()

    engine = await virtual_engine(dag)
    run = await engine.trigger(dag)
    await engine.advance(300)
    await engine.crash(down_for=50)
    report = await engine.finish(run)
    assert report.ended - report.started == timedelta(seconds=600)
    assert (report.tasks[0].state, report.tasks[0].tries) == ("failed", 2)
    assert isinstance(seen[0]["exception"], AirflowSensorTimeout)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("option", "error", "state"),
    [
        ("soft_fail", None, "skipped"),
        ("soft_fail", AirflowFailException, "skipped"),
        ("soft_fail", ValueError, "failed"),
        ("never_fail", ValueError, "skipped"),
        ("never_fail", None, "skipped"),
        ("silent_fail", ValueError, "success"),
        ("silent_fail", AirflowFailException, "failed"),
    ],
)
async def test_every_mode_treats_errors_and_timeouts_alike(virtual_engine, mode, option, error, state):
    checks = []

    def check():
        checks.append(1)
        if error and len(checks) == 1:
            raise error
        return bool(error)

    with DAG("d") as dag:
        sensor = PythonSensor(task_id="s", python_callable=check, mode=mode, timeout=90, **{option: True})
        sensor >> EmptyOperator(task_id="after", trigger_rule="none_failed")
    after = "upstream_failed" if state == "failed" else "success"
    assert states(await (await virtual_engine(dag)).run(dag)) == {"s": state, "after": after}


class TimedLikeAirflow(PythonSensor):
    times_each_check = True


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("kind", "seconds"), [(PythonSensor, 100), (TimedLikeAirflow, 220)])
async def test_execution_timeout_bounds_the_whole_try_in_every_mode(virtual_engine, mode, kind, seconds):
    checks = []

    async def check():
        checks.append(1)
        await asyncio.sleep(1000 * (len(checks) == 3))

    with DAG("d") as dag:
        kind(task_id="s", python_callable=check, mode=mode, execution_timeout=100, timeout=1e18)
    report = await (await virtual_engine(dag)).run(dag)
    assert "AirflowTaskTimeout" in report.tasks[0].error
    assert report.ended - report.started == timedelta(seconds=seconds)


async def test_backoff_doubles_up_to_max_wait_and_the_last_check_is_at_the_timeout(virtual_engine):
    times = []
    with DAG("d") as dag:
        options = {"poke_interval": 10, "exponential_backoff": True, "max_wait": 60, "timeout": 200}
        PythonSensor(task_id="s", python_callable=lambda: times.append(engine.now), **options)
    engine = await virtual_engine(dag)
    await engine.run(dag)
    assert [(later - earlier).total_seconds() for earlier, later in pairwise(times)] == [
        10,
        20,
        40,
        60,
        60,
        10,
    ]


async def test_polls_that_began_together_or_were_missed_together_are_spread_out(virtual_engine):
    times = []
    with DAG("d") as dag:
        PythonSensor.partial(
            task_id="s", python_callable=lambda _: times.append(engine.clock.now()), poke_interval=1
        ).expand(op_args=[[n] for n in range(150)])

    def busiest_tenth():
        tenths = defaultdict(int)
        for time in times:
            tenths[int(time * 10)] += 1
        times.clear()
        return max(tenths.values())

    engine = await virtual_engine(dag)
    await engine.trigger(dag)
    await engine.settle()
    assert busiest_tenth() == 150
    await engine.advance(1.99)
    assert busiest_tenth() < 50
    await engine.restart(down_for=100)
    await engine.advance(0.99)
    assert busiest_tenth() < 50


async def test_waiting_sensors_leave_the_only_slot_to_the_task_that_they_wait_for(virtual_engine):
    done = []
    with DAG("d", default_args={"pool": "one"}) as dag:
        for number in range(10):
            PythonSensor(task_id=f"s{number}", python_callable=lambda: done, priority_weight=9)
        task(lambda: done.append(1), task_id="work")()
    engine = await virtual_engine(dag, pools={"one": 1}, max_threads=1)
    assert (await engine.run(dag)).state == "success"


async def test_a_check_that_hangs_or_gives_an_unstorable_value_affects_its_own_task_alone(run_dag):
    release = threading.Event()

    async def hang():
        await asyncio.sleep(10**6)

    with DAG("d") as dag:
        PythonSensor(task_id="hangs", python_callable=hang, timeout=0.1, retries=3)
        PythonSensor(task_id="blocks", python_callable=release.wait, timeout=0.1, soft_fail=True)
        PythonSensor(task_id="odd", python_callable=lambda: PokeReturnValue(True, object()))
        ThirdTime(task_id="fine", poke_interval=0.01)
    report = await run_dag(dag)
    release.set()
    assert states(report) == {"hangs": "failed", "blocks": "skipped", "odd": "failed", "fine": "success"}
    assert "AirflowSensorTimeout" in report.tasks[0].error
    assert "cannot be stored" in report.tasks[2].error


class ReturnsIt(ThirdTime):
    def execute(self, context):
        context["resources"]["starts"].append(self.task_id)
        return super().execute(context)


class DropsIt(ThirdTime):
    def execute(self, context):
        context["resources"]["starts"].append(self.task_id)
        if not self.deferrable:
            super().execute(context)
        else:
            raise NotImplementedError


class GoesOn(ThirdTime):
    def execute(self, context):
        context["resources"]["starts"].append(self.task_id)
        return f"after {super().execute(context)}"


async def test_code_around_super_execute_runs_once_and_keeps_a_slot_only_if_it_must(virtual_engine):
    starts = []
    with DAG("d") as dag:
        ReturnsIt(task_id="returns"), DropsIt(task_id="drops"), GoesOn(task_id="goes_on")

        @task
        def inside(**context):
            return ThirdTime(task_id="inner").execute(context)

        inside()

    engine = await virtual_engine(dag, resources={"starts": starts})
    run = await engine.trigger(dag)
    await engine.settle()
    assert list(states(await run.report()).values()) == ["deferred", "deferred", "running", "running"]
    assert results(await engine.finish(run)) == {"returns": 3, "goes_on": "after 3", "inside": 3}
    assert sorted(starts) == ["drops", "goes_on", "returns"]


async def test_blocking_code_can_call_an_async_poke(virtual_engine):
    class Negated(BashSensor):
        def poke(self, context):
            return not super().poke(context)

    with DAG("d") as dag:
        Negated(task_id="s", bash_command="exit 1", timeout=0)
    assert (await (await virtual_engine(dag)).run(dag)).state == "success"


async def test_bash_sensor_tells_not_yet_from_failure_and_keeps_conf_as_text(virtual_engine, tmp_path):
    with DAG("d", default_args={"cwd": tmp_path}) as dag:
        BashSensor(task_id="second", bash_command="test -e mark || { touch mark; exit 1; }")
        BashSensor(task_id="text", bash_command="test {{ params.x }} = '; exit 1'", timeout=0)
        BashSensor(task_id="broken", bash_command="exit 3", retry_exit_code=1, retries=2)
    report = await (await virtual_engine(dag)).run(dag, {"x": "; exit 1"})
    assert [(task.state, task.tries) for task in report.tasks] == [("success", 1)] * 2 + [("failed", 1)]


async def test_any_operator_can_ask_to_be_rescheduled(virtual_engine):
    class Later(BaseOperator):
        def execute(self, context):
            due = context["ti"].start_date + timedelta(hours=1)
            if engine.now < due:
                raise AirflowRescheduleException(due)
            return context["ti"].try_number

    with DAG("d") as dag:
        Later(task_id="t")
    engine = await virtual_engine(dag)
    assert results(await engine.run(dag)) == {"t": 1}


@pytest.mark.parametrize(
    "options",
    [{"mode": "smart"}, {"timeout": -1}, {"poke_interval": "1"}, {"soft_fail": True, "never_fail": True}],
)
def test_bad_options_are_refused_by_name(options):
    with pytest.raises(DagError, match=next(iter(options))):
        ThirdTime(task_id="s", **options)
