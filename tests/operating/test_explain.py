import asyncio
import threading
from datetime import UTC, datetime, timedelta

import pytest

from downwind import DAG, AirflowSkipException, EmptyOperator, NotFound, chain, task, task_group
from downwind_sensors import ApprovalSensor, ExternalTaskSensor, SignalSensor
from support import until_state

NOON = datetime(2024, 3, 15, 12, tzinfo=UTC)


@task
async def step(item=None):
    pass


@task
async def hang(item=None):
    await asyncio.sleep(1e6)


@task
async def download(item=None):
    raise ConnectionError("dropped")


def named(task_id, **options):
    return step.override(task_id=task_id, **options)()


def roots(explanation):
    return [(step.cause, step.subject.dag_id, step.subject.task_id) for step in explanation.root_causes]


@pytest.fixture
def stuck(virtual_engine):
    """Triggers each DAG once, and gives the engine and the runs when nothing more happens."""

    async def stuck(*dags, **options):
        engine = await virtual_engine(*dags, now=NOON, **options)
        runs = []
        for dag in dags:
            runs.append(await engine.trigger(dag, run_id="1", logical_date=NOON))
            await engine.settle()
        return engine, *runs

    return stuck


async def test_a_failure_is_found_however_far_upstream(stuck):
    with DAG("etl") as dag:
        chain(download(), *(named(f"step_{number}") for number in range(1500)))
    _, run = await stuck(dag)
    explanation = await run.explain("step_1499")
    assert str(explanation) == (
        "Task 'step_1499' in run '1' of DAG 'etl' is upstream_failed, because 'step_1498' did not succeed, "
        "which goes back to 'download'.\n"
        "  Task 'download' failed on try 1: ConnectionError: dropped\n\n"
        "Fix: Read the log of 'download' and mend the cause. Then clear it with its downstream.\n"
        "  downwind tasks clear etl download 1"
    )
    assert roots(await run.explain()) == [("failed", "etl", "download")]
    with pytest.raises(NotFound, match="Did you mean 'download'"):
        await run.explain("downlod")


async def test_a_full_pool_names_its_holder_in_another_dag(stuck):
    with DAG("greedy") as greedy:
        hang.override(pool="db")()
    with DAG("report") as report:
        named("query", pool="db") >> named("send")
    engine, _, run = await stuck(greedy, report, pools={"db": 1})
    explanation = await run.explain("send")
    assert [step.cause for step in explanation.steps] == ["upstream", "pool", "running"]
    assert "1 of 1 slots in use, taken by task 'hang' in run '1' of DAG 'greedy'" in str(explanation)
    assert "downwind pools set db 2" in str(explanation)
    await engine.set_pool("db", 2)
    await run.wait()
    assert roots(await run.explain("send")) == [("finished", "report", "send")]


@pytest.mark.parametrize(
    ("dag_options", "task_options", "engine_options", "words"),
    [
        ({}, {}, {"max_coroutines": 1}, "Engine(max_coroutines=...)"),
        ({"max_active_tasks": 1}, {}, {}, "max_active_tasks=1"),
        ({}, {"max_active_tis_per_dag": 1}, {}, "max_active_tis_per_dag=1"),
        ({}, {"max_active_tis_per_dagrun": 1}, {}, "max_active_tis_per_dagrun=1"),
    ],
)
async def test_each_limit_is_named(stuck, dag_options, task_options, engine_options, words):
    with DAG("capped", **dag_options) as dag:
        hang.override(**task_options).expand(item=[0, 1])
    _, run = await stuck(dag, **engine_options)
    explanation = await run.explain("hang", 1)
    assert words in str(explanation)
    assert [(step.cause, step.subject.map_index) for step in explanation.root_causes] == [("running", 0)]


async def test_the_run_limit_leads_to_what_the_active_run_waits_for(stuck):
    with DAG("orders", max_active_runs=1) as dag:
        [SignalSensor(task_id="paid", key="it's paid"), ApprovalSensor(task_id="ok")] >> named("ship")
    engine, _ = await stuck(dag)
    second = await engine.trigger(dag, run_id="2")
    explanation = await second.explain("ship")
    assert "max_active_runs is 1, and is taken up by '1'" in str(explanation)
    assert {step.command for step in explanation.root_causes} == {
        """downwind signal 'it'"'"'s paid'""",
        "downwind approve orders ok 1",
    }
    assert not explanation.is_circular


async def test_a_retry_gives_its_time_and_the_error(stuck):
    with DAG("etl") as dag:
        download.override(retries=1, retry_delay=timedelta(hours=1))() >> named("load")
    _, run = await stuck(dag)
    assert "again at 2024-03-15T13:00:00+00:00. Try 1 failed: ConnectionError" in str(
        await run.explain("load")
    )


async def test_a_thread_that_outlives_its_try_is_named(start):
    release = threading.Event()
    with DAG("slow") as dag:
        task(lambda: release.wait(), task_id="blocked")()
    run = await (await start(dag)).trigger(dag)
    await until_state(run, "blocked", "running")
    await run.clear("blocked")
    await until_state(run, "blocked", "scheduled")
    explanation = await run.explain("blocked")
    release.set()
    assert roots(explanation) == [("earlier_try", "slow", "blocked")]


async def test_skips_are_traced_to_their_branch_or_their_reason(stuck):
    with DAG("forks") as dag:

        @task.branch
        async def choose():
            return "left"

        @task
        async def shy():
            raise AirflowSkipException("nothing new today")

        right = named("right")
        choose() >> [named("left"), right]
        right >> named("after")
        shy() >> named("after_shy")
    _, run = await stuck(dag)
    assert "the branch 'choose' did not choose it" in str(await run.explain("after"))
    assert "nothing new today" in str(await run.explain("after_shy"))


async def test_in_a_mapped_group_only_the_same_index_is_blamed(stuck):
    with DAG("mapped") as dag:

        @task
        async def check(item):
            if item:
                raise ValueError(f"item {item}")

        @task_group
        def each(item):
            step(check(item))

        each.expand(item=[0, 1, 2]) >> named("last")
    _, run = await stuck(dag)
    [root] = (await run.explain("each.step", 2)).root_causes
    assert root.text == "Task 'each.check'[2] failed on try 1: ValueError: item 2"
    assert [root.subject.map_index for root in (await run.explain("last")).root_causes] == [1, 2]


async def test_missing_code(stuck):
    with DAG("orders") as dag:
        SignalSensor(task_id="paid", key="paid") >> named("ship")
    with DAG("orders") as without_ship:
        SignalSensor(task_id="paid", key="paid")
    engine, run = await stuck(dag)
    await engine.restart(dags=[])
    await engine.signal("paid")
    await engine.settle()
    assert "the code of DAG 'orders' is missing" in str(await run.explain("ship"))
    await engine.restart(dags=[without_ship])
    await engine.settle()
    assert "no longer has this task" in str(await run.explain("ship"))


async def test_another_dags_failure_is_the_root_cause(stuck):
    with DAG("source") as source:
        download() >> named("publish")
    with DAG("report") as report:
        ExternalTaskSensor(task_id="wait", external_dag_id="source", external_task_id="publish") >> named(
            "send"
        )
    _, _, run = await stuck(source, report)
    explanation = await run.explain("send")
    assert roots(explanation) == [("failed", "source", "download")]
    assert "failed_states" in str(explanation)


async def test_dags_that_wait_for_each_other(stuck):
    def waiting_for(dag_id, other):
        with DAG(dag_id) as dag:
            ExternalTaskSensor(task_id="wait", external_dag_id=other, external_task_id="work") >> named(
                "work"
            )
        return dag

    engine, a, b, c = await stuck(waiting_for("a", "b"), waiting_for("b", "a"), waiting_for("c", "a"))
    for run in (a, b, c):
        explanation = await run.explain("work")
        [circle] = explanation.root_causes
        assert explanation.is_circular
        assert "DAG 'a'" in circle.text and "DAG 'b'" in circle.text and "DAG 'c'" not in circle.text
    assert circle.command == "downwind tasks mark a wait 1 --state success"
    await a.mark("wait", "success")
    assert (await engine.finish(b)).state == "success"


async def test_a_circle_with_a_way_out_is_not_one(stuck):
    with DAG("self", max_active_runs=2) as dag:
        ExternalTaskSensor(
            task_id="wait", external_dag_id="self", execution_date_fn=lambda _: NOON + timedelta(2)
        )
    engine, first = await stuck(dag)
    second = await engine.trigger(dag, logical_date=NOON + timedelta(1))
    await engine.trigger(dag, logical_date=NOON + timedelta(2))
    await engine.settle()
    assert (await first.explain("wait")).is_circular

    with DAG("self", max_active_runs=2) as newer:
        hang() >> EmptyOperator(task_id="wait")
    await engine.restart(dags=[newer])
    await second.clear()
    await engine.settle()
    assert not (await first.explain("wait")).is_circular


async def test_a_paused_dag(stuck):
    with DAG("orders") as dag:
        SignalSensor(task_id="paid", key="paid") >> named("ship")
    engine, run = await stuck(dag)
    await engine.pause("orders")
    await engine.signal("paid")
    await engine.settle()
    [root] = (await run.explain("ship")).root_causes
    assert (root.cause, root.command) == ("paused", "downwind dags unpause orders")


async def test_past_runs_are_followed_to_the_first_failure(stuck):
    with DAG("ledger") as dag:
        download.override(depends_on_past=True)()
    engine, _ = await stuck(dag)
    for number in (2, 3):
        run = await engine.trigger(dag, run_id=str(number), logical_date=NOON + timedelta(number))
    await engine.settle()
    steps = (await run.explain("download")).steps
    assert [(step.cause, step.subject.run_id) for step in steps] == [
        ("past_run", "3"),
        ("past_run", "2"),
        ("failed", "1"),
    ]


async def sensor_on(virtual_engine, other, date=NOON, **sensor):
    with DAG("report") as report:
        ExternalTaskSensor(task_id="wait", **{"external_dag_id": "source", **sensor})
    with DAG("source", **{"start_date": NOON - timedelta(days=3, hours=12), **other}) as source:
        named("publish")
    engine = await virtual_engine(report, source, now=NOON)
    run = await engine.trigger(report, logical_date=date)
    await engine.settle()
    return engine, run


@pytest.mark.parametrize(
    ("other", "date", "sensor", "cause", "words"),
    [
        ({"schedule": "@daily"}, NOON, {}, "never", "execution_delta=timedelta(hours=12)"),
        (
            {"schedule": timedelta(1)},
            NOON,
            {},
            "never",
            "2024-03-15T00:00:00+00:00 and 2024-03-16T00:00:00+00:00",
        ),
        ({"schedule": "0 12 * * *"}, NOON, {}, "not_yet", "due at 2024-03-16T12:00:00+00:00"),
        ({"schedule": "0 12 * * *"}, NOON - timedelta(3), {}, "never", "passed it over"),
        ({"schedule": "0 12 * * *"}, NOON - timedelta(9), {}, "never", "before its start_date"),
        (
            {"schedule": "0 12 * * *", "end_date": NOON},
            NOON + timedelta(9),
            {},
            "never",
            "after its end_date",
        ),
        (
            {"schedule": "0 12 * * *", "is_paused_upon_creation": True},
            NOON,
            {},
            "paused",
            "dags unpause source",
        ),
        ({"schedule": "* * * * *"}, NOON + timedelta(999), {}, "not_yet", "no telling"),
        ({}, NOON, {}, "never", "downwind dags trigger source --logical-date 2024-03-15T12:00:00+00:00"),
        ({}, NOON, {"external_dag_id": "sorce"}, "never", "Did you mean 'source'"),
        ({}, NOON, {"external_task_id": "publsh"}, "never", "Did you mean 'publish'"),
    ],
)
async def test_a_run_that_is_not_there(virtual_engine, other, date, sensor, cause, words):
    _, run = await sensor_on(virtual_engine, other, date, **sensor)
    explanation = await run.explain("wait")
    assert [step.cause for step in explanation.steps] == [cause]
    assert words in str(explanation)


async def test_the_execution_delta_that_it_names_works(virtual_engine):
    engine, run = await sensor_on(virtual_engine, {"schedule": "@daily"}, execution_delta=timedelta(hours=12))
    assert (await engine.finish(run)).state == "success"


async def test_a_run_that_waits_for_one_which_its_own_limit_holds_back(virtual_engine):
    with DAG("daily", schedule="0 12 * * *", start_date=NOON, catchup=True, max_active_runs=1) as dag:
        ExternalTaskSensor(task_id="wait", external_dag_id="daily", execution_delta=timedelta(-1))
    engine = await virtual_engine(dag, now=NOON + timedelta(5))
    await engine.settle()
    [only] = (await engine.list_runs()).items
    assert (await (await engine.get_run(dag, only.run_id)).explain()).is_circular
