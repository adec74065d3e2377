import asyncio
from datetime import timedelta

import pytest

from downwind import (
    DAG,
    BaseOperator,
    BaseSensorOperator,
    BaseTrigger,
    EmptyOperator,
    TaskDeferred,
    TaskFailedEvent,
    TaskSkippedEvent,
    TaskSuccessEvent,
    TriggerEvent,
)
from downwind_sensors import TimeDeltaTrigger
from support import results, states

happened = []


@pytest.fixture(autouse=True)
def forget():
    happened.clear()


class Doubler(BaseTrigger):
    def __init__(self, number, wait):
        self.number, self.wait = number, wait

    def serialize(self):
        return "a_dag_file.Doubler", {"number": self.number, "wait": self.wait}

    async def run(self):
        await asyncio.sleep(self.wait)
        yield TriggerEvent({"number": self.number * 2})


class DoubleTwice(BaseOperator):
    marker = "fresh"

    def __init__(self, wait=3, limit=None, **kwargs):
        super().__init__(**kwargs)
        self.wait, self.limit = wait, limit

    def execute(self, context):
        self.marker = "set before deferring"
        context["ti"].xcom_push(key="before", value="kept")
        self.defer(
            trigger=Doubler(5, self.wait), method_name="again", kwargs={"note": "hi"}, timeout=self.limit
        )

    def again(self, context, event, note):
        raise TaskDeferred(
            trigger=Doubler(event["number"], self.wait), method_name="finish", kwargs={"note": note + "!"}
        )

    def finish(self, context, event, note):
        return [event, note, self.marker, context["ti"].try_number]


class OutsideJob(BaseTrigger):
    def __init__(self, job):
        self.job = job

    async def run(self):
        happened.append("watching")
        await asyncio.sleep(3600)
        yield TriggerEvent(self.job)

    async def cleanup(self):
        happened.append("cleanup")

    async def on_kill(self):
        happened.append(f"killed {self.job}")


class Odd(BaseTrigger):
    def __init__(self, how):
        self.how = how

    async def run(self):
        if self.how == "raises":
            raise ValueError("no such job")
        if self.how == "exits":
            raise SystemExit(3)
        events = {
            "unstorable": TriggerEvent(object()),
            "not an event": 5,
            "none": TriggerEvent(None),
            "success": TaskSuccessEvent(xcoms={"rows": 3}),
            "failed": TaskFailedEvent(),
            "skipped": TaskSkippedEvent(),
        }
        if self.how in events:
            yield events[self.how]


class Defers(BaseOperator):
    def __init__(self, trigger, **kwargs):
        super().__init__(**kwargs)
        self.trigger = trigger

    async def execute(self, context):
        happened.append("execute")
        self.defer(trigger=self.trigger, method_name="done")

    async def done(self, context, event):
        return event


class DeferringSensor(Defers, BaseSensorOperator):
    pass


def dag_of(trigger, kind=Defers, **options):
    with DAG("d") as dag:
        kind(trigger, task_id="t", **options)
    return dag


async def test_deferring_twice_and_timing_out_match_airflow(virtual_engine):
    with DAG("d") as dag:
        DoubleTwice(task_id="twice") >> EmptyOperator(task_id="after")
        DoubleTwice(task_id="too_late", wait=300, limit=timedelta(seconds=4))
    report = await (await virtual_engine(dag)).run(dag)
    assert {task.task_id: (task.state, task.tries, task.xcoms) for task in report.tasks} == {
        "twice": ("success", 1, {"before": "kept", "return_value": [{"number": 20}, "hi!", "fresh", 1]}),
        "after": ("success", 1, {}),
        "too_late": ("failed", 1, {"before": "kept"}),
    }


@pytest.mark.parametrize("how", ["restart", "crash"])
async def test_a_restart_leaves_the_outside_job_alone(virtual_engine, how):
    engine = await virtual_engine(dag_of(OutsideJob("j1")))
    run = await engine.trigger("d")
    await getattr(engine, how)()
    assert results(await engine.finish(run)) == {"t": "j1"}
    assert happened == ["execute", "watching", "cleanup", "watching", "cleanup"]


@pytest.mark.parametrize("how", ["clear", "cancel", "mark"])
async def test_calling_a_wait_off_kills_the_outside_job_before_any_new_try(virtual_engine, how):
    engine = await virtual_engine(dag_of(OutsideJob("j1")))
    run = await engine.trigger("d")
    await engine.settle()
    await (run.mark("t", "failed") if how == "mark" else getattr(run, how)())
    await engine.settle()
    assert sorted(happened[2:4]) == ["cleanup", "killed j1"]
    assert happened[4:] == (["execute", "watching"] if how == "clear" else [])


async def test_the_operators_hook_serves_for_a_trigger_that_has_none(virtual_engine):
    class Killable(Defers):
        def on_kill(self):
            happened.append("killed")

    engine = await virtual_engine(dag_of(Doubler(1, 60), Killable))
    run = await engine.trigger("d")
    await engine.settle()
    await run.cancel()
    await run.wait()
    assert happened == ["execute", "killed"]


async def test_a_deferred_task_holds_no_slot_but_counts_toward_its_own_limit(virtual_engine):
    dag = dag_of(Doubler(1, 60), max_active_tis_per_dag=1, pool="one")
    with dag:
        Defers(Doubler(1, 60), task_id="other", pool="one")
    engine = await virtual_engine(dag, pools={"one": 1})
    first, second = await engine.trigger(dag), await engine.trigger(dag)
    await engine.restart()
    assert states(await second.report()) == {"t": "scheduled", "other": "deferred"}
    await engine.finish(first)
    assert states(await second.report())["t"] == "deferred"


async def test_each_trigger_that_goes_wrong_affects_its_own_task_alone(virtual_engine):
    expected = {
        "raises": ("failed", "ValueError: no such job"),
        "exits": ("failed", "SystemExit"),
        "unstorable": ("failed", "The event of Odd cannot be stored"),
        "not an event": ("failed", "yielded 5"),
        "silent": ("failed", "ended without an event"),
        "failed": ("failed", "Odd failed the task"),
        "skipped": ("skipped", ""),
        "success": ("success", ""),
        "none": ("success", ""),
    }
    with DAG("d") as dag:
        for how in expected:
            Defers(Odd(how), task_id=how.replace(" ", "_"))
    report = await (await virtual_engine(dag)).run(dag)
    for task, (state, error) in zip(report.tasks, expected.values(), strict=True):
        assert (task.state, error in (task.error or "")) == (state, True), task
    assert report.tasks[-2].xcoms == {"rows": 3}


@pytest.mark.parametrize(("soft_fail", "state"), [(False, "failed"), (True, "skipped")])
async def test_a_sensors_timeout_bounds_its_deferral_for_good(virtual_engine, soft_fail, state):
    dag = dag_of(Doubler(1, 3600), DeferringSensor, timeout=600, retries=2, soft_fail=soft_fail)
    report = await (await virtual_engine(dag)).run(dag)
    assert (report.tasks[0].state, report.tasks[0].tries) == (state, 1)
    assert report.ended - report.started == timedelta(seconds=600)


async def test_any_other_deferral_timeout_is_retried(virtual_engine):
    with DAG("d") as dag:
        DoubleTwice(task_id="t", wait=300, limit=4, retries=1)
    [task] = (await (await virtual_engine(dag)).run(dag)).tasks
    assert (task.tries, task.error.partition(":")[0]) == (2, "TaskDeferralTimeout")


async def test_a_wait_survives_while_its_dag_has_no_code(virtual_engine):
    dag = dag_of(OutsideJob("j1"))
    engine = await virtual_engine(dag)
    run = await engine.trigger(dag)
    await engine.restart(dags=[])
    await engine.advance(7200)
    assert [wait.description for wait in await engine.waits()] == ["an event from its trigger, OutsideJob"]
    await engine.restart(dags=[dag])
    assert results(await engine.finish(run)) == {"t": "j1"}


async def test_it_counts_toward_its_limit_when_its_code_arrives_late(virtual_engine):
    dag = dag_of(Doubler(1, 60), max_active_tis_per_dag=1)
    engine = await virtual_engine(dag)
    await engine.trigger(dag)
    await engine.restart(dags=[])
    await engine.add_dags(dag)
    second = await engine.trigger(dag)
    await engine.settle()
    assert states(await second.report()) == {"t": "scheduled"}
    assert (await engine.finish(second)).state == "success"


async def test_a_time_trigger_keeps_its_first_moment(virtual_engine):
    class Naps(Defers):
        async def execute(self, context):
            self.defer(trigger=TimeDeltaTrigger(timedelta(hours=1)), method_name="done")

    engine = await virtual_engine(dag_of(None, Naps))
    run, due = await engine.trigger("d"), engine.now + timedelta(hours=1)
    await engine.crash(down_for=600)
    assert (await engine.finish(run)).ended == due == await run.result("t")


async def test_a_misspelt_method_fails_before_the_wait(virtual_engine):
    class Misspelt(Defers):
        async def execute(self, context):
            self.defer(trigger=self.trigger, method_name="dnoe")

    report = await (await virtual_engine(dag_of(OutsideJob("j"), Misspelt))).run("d")
    assert "no method 'dnoe'" in report.tasks[0].error
    assert not happened
