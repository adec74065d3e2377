"""Sensors and deferring operators whose subclasses put code of their own around a wait."""

import functools
import runpy
import threading
from datetime import timedelta

from downwind import DAG, BaseOperator, BaseSensorOperator, PokeReturnValue, task
from downwind_sensors import ApprovalSensor, SignalSensor, TimeDeltaTrigger
from support import results, states

SOURCE = """
from downwind_sensors import SignalSensor

class Doubles(SignalSensor):
    async def execute(self, context):
        return {}await super().execute(context)
"""


async def test_a_decorator_around_execute_keeps_its_effect(virtual_engine):
    def doubled(execute):
        @functools.wraps(execute)
        def wrapper(self, context):
            return 2 * execute(self, context)

        return wrapper

    class SecondTime(BaseSensorOperator):
        pokes = 0

        def poke(self, context):
            self.pokes += 1
            return PokeReturnValue(self.pokes == 2, 21)

        @doubled
        def execute(self, context):
            return super().execute(context)

    with DAG("d") as dag:
        SecondTime(task_id="s")
    assert results(await (await virtual_engine(dag)).run(dag)) == {"s": 42}


async def test_the_code_that_runs_counts_and_not_what_its_file_has_become(virtual_engine, tmp_path):
    path = tmp_path / "doubles.py"
    path.write_text(SOURCE.format("2 * "))
    doubles = runpy.run_path(str(path))["Doubles"]
    path.write_text(SOURCE.format(""))
    with DAG("d") as dag:
        doubles(task_id="old", key="k"), runpy.run_path(str(path))["Doubles"](task_id="new", key="k")
    engine = await virtual_engine(dag)
    run = await engine.trigger(dag)
    await engine.settle()
    assert states(await run.report()) == {"old": "running", "new": "deferred"}
    await engine.signal("k", 21)
    assert results(await engine.finish(run, within=1)) == {"old": 42, "new": 21}


async def test_an_approval_that_could_never_be_answered_says_so(virtual_engine):
    class Approver(ApprovalSensor):
        def execute(self, context):
            return super().execute(context)["by"]

    with DAG("d") as dag:
        Approver(task_id="stuck", retries=1), ApprovalSensor(task_id="late", timeout=0, soft_fail=True)
    report = await (await virtual_engine(dag)).run(dag)
    assert states(report) == {"stuck": "failed", "late": "skipped"}
    assert "only while its task is deferred" in report.tasks[0].error


async def test_a_blocking_method_resumes_an_async_operator_in_a_thread(virtual_engine):
    class Waits(BaseOperator):
        async def execute(self, context):
            self.defer(trigger=TimeDeltaTrigger(timedelta(hours=1)), method_name="finish")

        def finish(self, context, event):
            return threading.current_thread() is threading.main_thread()

    with DAG("d") as dag:
        Waits(task_id="t")
    assert results(await (await virtual_engine(dag)).run(dag)) == {"t": False}


async def test_a_signal_can_be_mapped_over_and_one_that_cannot_says_why(virtual_engine):
    with DAG("d") as dag:
        for key in ("items", "nothing"):
            task(lambda x: x, task_id=f"{key}_each").expand(x=SignalSensor(task_id=key, key=key).output)
    engine = await virtual_engine(dag)
    await engine.signal("items", [7])
    await engine.signal("nothing")
    report = await engine.run(dag)
    assert results(report) == {"items": [7], "items_each[0]": 7}
    assert "is mapped over" in report.tasks[1].error


async def test_on_kill_is_called_when_any_wait_is_called_off_but_not_for_a_restart(virtual_engine):
    killed = []

    class Polls(BaseSensorOperator):
        def poke(self, context):
            self.job_id = "polled"

        def on_kill(self):
            killed.append(self.job_id)

    class Sleeps(BaseOperator):
        def execute(self, context, event=None):
            self.defer(trigger=TimeDeltaTrigger(timedelta(hours=1)), method_name="execute")

        def on_kill(self):
            killed.append("timed")

    with DAG("d") as dag:
        Polls(task_id="polls"), Sleeps(task_id="sleeps")
    engine = await virtual_engine(dag)
    run = await engine.trigger(dag)
    await engine.restart()
    await engine.advance(100)
    assert not killed
    await run.cancel()
    await engine.finish(run)
    assert sorted(killed) == ["polled", "timed"]
