import asyncio
from datetime import UTC, datetime, timedelta

from downwind import DAG, AsyncCallback, DeadlineAlert, DeadlineReference, task

START = datetime(2030, 1, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


def two_steps(takes, sla=None, **options):
    with DAG("d", **options) as dag:

        @task(sla=sla)
        async def stuck():
            await asyncio.sleep(takes)

        @task(sla=sla)
        async def after():
            pass

        stuck() >> after()
    return dag


async def test_an_sla_fires_on_time_and_once_and_cancels_nothing(virtual_engine):
    calls = []

    def missed(dag, task_list, blocking_task_list, slas, blocking_tis):
        calls.append(([(sla.task_id, sla.timestamp) for sla in slas], [ti.state for ti in blocking_tis]))

    engine = await virtual_engine(two_steps(600, MINUTE, sla_miss_callback=missed), now=START)
    run = await engine.trigger("d")
    await engine.advance(59)
    assert calls == []
    await engine.advance(1)
    assert calls == [([("stuck", START + MINUTE), ("after", START + MINUTE)], ["running", "none"])]
    assert engine.metrics.errors["sla_miss"] == 2
    await engine.crash()
    assert ((await engine.finish(run)).state, len(calls)) == ("success", 1)


async def test_a_task_that_is_done_in_time_misses_nothing(virtual_engine):
    calls = []
    engine = await virtual_engine(two_steps(30, MINUTE, sla_miss_callback=calls.append))
    await engine.trigger("d")
    await engine.advance(600)
    assert calls == []


async def test_a_miss_while_the_engine_was_down_fires_at_its_start(virtual_engine):
    late = []
    dag = two_steps(30, MINUTE, sla_miss_callback=lambda context: late.append(context["late_tasks"]))
    engine = await virtual_engine(dag)
    await engine.trigger("d")
    await engine.crash(600)
    assert late == [["stuck", "after"]]


async def test_a_scheduled_run_that_cannot_start_misses_its_sla_on_time(virtual_engine):
    due = []
    dag = two_steps(
        1e6,
        MINUTE,
        schedule="@hourly",
        start_date=START,
        max_active_runs=1,
        sla_miss_callback=lambda context: due.append(context["deadline"]),
    )
    engine = await virtual_engine(dag, now=START)
    await engine.advance(121 * MINUTE)
    assert due == [START + 61 * MINUTE, START + 121 * MINUTE]


async def test_each_deadline_of_a_run_has_its_own_time_and_callback(virtual_engine):
    calls = []

    async def page(context, who):
        calls.append((who, context["deadline"], context["dag_run"].state))

    def alert(reference, minutes, who):
        return DeadlineAlert(reference, minutes * MINUTE, AsyncCallback(page, kwargs={"who": who}))

    deadlines = [
        alert(DeadlineReference.DAGRUN_QUEUED_AT, 2, "team"),
        alert(DeadlineReference.DAGRUN_LOGICAL_DATE, 8, "lead"),
        alert(DeadlineReference.FIXED_DATETIME(START + 5 * MINUTE), -1, "customer"),
        alert(DeadlineReference.DAGRUN_QUEUED_AT, 60, "nobody"),
    ]
    engine = await virtual_engine(two_steps(600, deadline=deadlines), now=START)
    report = await engine.run("d", logical_date=START - 5 * MINUTE)
    await engine.advance(100 * MINUTE)
    assert report.state == "success"
    assert calls == [
        (who, START + n * MINUTE, "running") for who, n in (("team", 2), ("lead", 3), ("customer", 4))
    ]
