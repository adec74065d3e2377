import asyncio
import contextvars
import logging
import sys
import threading
from datetime import UTC, datetime

import pytest
import structlog
from prometheus_client import CollectorRegistry

from downwind import (
    DAG,
    BaseBranchOperator,
    BaseOperator,
    Conflict,
    DagError,
    EmptyOperator,
    Engine,
    EngineStopped,
    InvalidInput,
    NotFound,
    Param,
    ParamValidationError,
    Pool,
    TaskError,
    task,
    task_group,
)
from support import results, states, until, until_state


def single(function, **options):
    with DAG("dag") as dag:
        task(function, task_id="only", **options)()
    return dag


async def test_async_bodies_run_on_the_loop_and_plain_ones_in_threads(run_dag):
    class OnLoop(BaseOperator):
        async def execute(self, context):
            return threading.get_ident()

    class Blocking(OnLoop):
        def execute(self, context):
            return [threading.get_ident(), super().execute(context)]

    class Chooser(BaseBranchOperator):
        async def choose_branch(self, context):
            return ["on_loop", "blocking"]

    with DAG("dag") as dag:
        Chooser(task_id="choose") >> [
            OnLoop(task_id="on_loop"),
            Blocking(task_id="blocking"),
            OnLoop(task_id="no"),
        ]
    got = results(await run_dag(dag))
    assert got["on_loop"] == got["blocking"][1] == threading.get_ident() != got["blocking"][0]
    assert "no" not in got


@pytest.mark.parametrize("padding", ["", "x" * 1000], ids=["short", "long"])
async def test_each_reader_gets_its_own_copy_even_after_a_restart(db, padding):
    value = {(1, 2): {3}, "when": datetime(2024, 1, 1, tzinfo=UTC), "list": [padding]}
    with DAG("dag") as dag:

        @task
        async def spoil(given):
            given["list"].append("spoilt")

        made = task(lambda: value, task_id="make")()
        spoil(made) >> task(lambda given: given, task_id="read")(made)

    async with Engine(db, dag) as engine:
        run = await engine.trigger(dag, run_id="one")
        assert await run.result("read") == value
    async with Engine(db, dag) as engine:
        run = await engine.get_run(dag, "one")
        await run.clear("read")
        assert await run.result("read") == value


async def test_values_that_have_left_the_cache_are_read_from_the_store(run_dag, monkeypatch):
    monkeypatch.setattr("downwind.runtime.xcoms._CACHE_CHARS", 100)
    with DAG("dag") as dag:

        @task
        async def pulls(ti):
            return [len(await ti.axcom_pull("words")), len(ti.xcom_pull("words"))]

        words = task(lambda: [letter * 300 for letter in "abc"], task_id="words")()
        doubled = task(lambda word: word * 2, task_id="double").expand(word=words)
        (
            task(lambda all_words: [word[0] + str(len(word)) for word in all_words], task_id="join")(doubled)
            >> pulls()
        )
    got = results(await run_dag(dag))
    assert (got["join"], got["pulls"]) == (["a600", "b600", "c600"], [3, 3])


async def test_a_result_is_given_as_soon_as_its_task_has_ended(start):
    release = asyncio.Event()
    with DAG("dag") as dag:

        @task
        async def slow():
            await release.wait()
            raise KeyError("gone")

        task(lambda n: n * n, task_id="square").expand(n=[2, 3]) >> slow()
    engine = await start(dag)
    run = await engine.trigger(dag)
    assert await run.result("square") == [4, 9]
    assert await run.result("square", map_index=1) == 9
    await until_state(run, "slow", "running")
    stats = await engine.stats()
    assert (stats.tasks["running"], stats.tasks["deferred"], stats.runs["running"]) == (1, 0, 1)
    release.set()
    with pytest.raises(TaskError, match="KeyError: 'gone'"):
        await run.result("slow")
    with pytest.raises(NotFound, match="Did you mean 'slow'"):
        await run.result("sloow")


async def test_one_run_for_each_run_id(start):
    calls = []
    dag = single(lambda: calls.append(1))
    engine = await start(dag)
    runs = await asyncio.gather(*(engine.trigger(dag, {"a": 1, "b": 2}, run_id="7") for _ in range(20)))
    await runs[0].wait()
    again = await engine.trigger(dag, {"b": 2, "a": 1}, run_id="7")
    assert ((await again.wait()).state, calls) == ("success", [1])
    with pytest.raises(Conflict, match="another conf"):
        await engine.trigger(dag, {"a": 2}, run_id="7")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"dag": "dga"}, NotFound, "no DAG 'dga'"),
        ({"conf": [1]}, InvalidInput, "dict with string keys"),
        ({"conf": {"limit": object()}}, InvalidInput, r"type object at \['limit'\]"),
        ({"conf": {"limit": 1, "x": "y" * 2**20}}, InvalidInput, "1 MiB"),
        ({"conf": {"limit": 11}}, ParamValidationError, "'limit'.*greater than the maximum"),
        ({"conf": {}}, ParamValidationError, "needs the param 'limit'"),
        ({"run_id": "a\0b"}, InvalidInput, "cannot be printed"),
        ({"run_id": 7}, InvalidInput, "non-empty string"),
        ({"logical_date": "2024-01-01"}, InvalidInput, "must be a datetime"),
    ],
)
async def test_a_bad_trigger_creates_nothing(start, arguments, error, message):
    with DAG("dag", params={"limit": Param(type="integer", maximum=10)}) as dag:
        EmptyOperator(task_id="never")
    engine = await start(dag)
    with pytest.raises(error, match=message):
        await engine.trigger(**{"dag": dag, "conf": {"limit": 1}, "run_id": "bad", **arguments})
    with pytest.raises(NotFound):
        await engine.get_run(dag, "bad")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pool": "dbb"}, "Task 'only' in DAG 'dag' uses pool 'dbb'.*Did you mean 'db'"),
        ({"pool": "db", "pool_slots": 3}, "needs 3 slots of pool 'db', which has 2"),
        ({"executor": "cloud"}, "executor 'cloud', which is not installed"),
    ],
)
async def test_a_task_that_could_never_start_is_refused(start, options, message):
    with pytest.raises(DagError, match=message):
        await start(single(print, **options), pools={"db": 2})


async def leaks_a_cancellation():
    raise asyncio.CancelledError


async def cancels_itself():
    asyncio.current_task().cancel()
    await asyncio.sleep(1)


async def exits():
    sys.exit(3)


async def interrupts():
    raise KeyboardInterrupt


def says_something_unstorable():
    raise ValueError("\0 \udcff")


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (leaks_a_cancellation, "CancelledError"),
        (cancels_itself, "CancelledError"),
        (exits, "SystemExit: 3"),
        (lambda: sys.exit(4), "SystemExit: 4"),
        (interrupts, "KeyboardInterrupt"),
        (lambda: next(iter(())), "StopIteration"),
        (says_something_unstorable, "ValueError"),
        (lambda: {"file": sys.stdout}, "result cannot be stored"),
    ],
)
async def test_a_task_that_misbehaves_fails_alone(run_dag, body, error):
    with DAG("dag") as dag:
        (
            task(body, task_id="bad", retries=1, retry_delay=0)()
            >> task(lambda: 1, task_id="next", trigger_rule="all_done")()
        )
    bad, after = (await run_dag(dag)).tasks
    assert (bad.state, bad.tries, after.state) == ("failed", 2, "success")
    assert error in bad.error


async def test_every_try_keeps_its_times_error_and_traceback(start):
    keys = []

    def flaky(ti):
        keys.append(ti.idempotency_key)
        if ti.try_number < 3:
            raise ConnectionError(f"drop {ti.try_number}")

    dag = single(flaky, retries=2, retry_delay=0)
    run = await (await start(dag)).trigger(dag)
    await run.wait()
    await run.clear()
    await run.wait()
    tries = await run.tries("only")
    assert [(t.try_number, t.state, t.error) for t in tries] == [
        (1, "failed", "ConnectionError: drop 1"),
        (2, "failed", "ConnectionError: drop 2"),
        (3, "success", ""),
        (4, "success", ""),
    ]
    assert "in flaky" in tries[0].traceback
    times = [time for one in tries for time in (one.started, one.ended)]
    assert times == sorted(times)
    assert keys[0] == keys[1] == keys[2] != keys[3]


async def test_backoff_stays_under_its_cap_through_a_thousand_retries(start):
    async def fails():
        raise OSError

    dag = single(fails, retries=1100, retry_delay=1e-5, retry_exponential_backoff=True, max_retry_delay=1e-4)
    run = await (await start(dag, synchronous="NORMAL")).trigger(dag)
    [report] = (await run.wait()).tasks
    assert (report.state, report.tries) == ("failed", 1101)


async def test_a_timed_out_thread_holds_its_slot_and_its_retry_until_it_returns(start):
    release, tries = threading.Event(), []

    def stuck(ti):
        tries.append(ti.try_number)
        release.wait(60)
        return f"try {ti.try_number}"

    with DAG("dag") as dag:
        task(stuck, execution_timeout=0.3, retries=5, retry_delay=0, pool="one", priority_weight=9)()
        task(lambda: 1, task_id="other", pool="one")()
    run = await (await start(dag, pools={"one": 1})).trigger(dag)
    await until(lambda: tries)
    await until(lambda: _first_try_failed(run, "stuck"))
    await until_state(run, "stuck", "scheduled")
    assert (tries, states(await run.report())["other"]) == ([1], "scheduled")
    release.set()
    assert results(await run.wait()) == {"stuck": "try 2", "other": 1}


async def _first_try_failed(run, task_id):
    return (await run.tries(task_id))[0].state == "failed"


async def test_a_run_that_times_out_fails_and_skips_the_rest(run_dag):
    reasons = []
    with DAG(
        "dag", dagrun_timeout=0.05, on_failure_callback=lambda context: reasons.append(context["reason"])
    ) as dag:
        task(asyncio.sleep, task_id="slow")(60) >> EmptyOperator(task_id="after")
    report = await run_dag(dag)
    assert (report.state, states(report), reasons) == (
        "failed",
        {"slow": "skipped", "after": "skipped"},
        ["timed_out"],
    )


async def test_a_failing_callback_harms_nothing(start):
    seen = []

    async def note(context):
        seen.append((context["ti"].state, context["ti"].xcom_pull()))

    dag = single(lambda: "done", on_success_callback=[lambda context: 1 / 0, note])
    engine = await start(dag)
    assert (await (await engine.trigger(dag)).wait()).state == "success"
    assert (seen, engine.metrics.errors["callback"]) == ([("success", "done")], 1)


async def test_a_rule_in_a_mapped_group_waits_for_the_expansion(run_dag):
    with DAG("dag") as dag:

        @task_group
        def lane(n):
            first = task(lambda n: n, task_id="first")(n)
            task(lambda n: -n, task_id="second", trigger_rule="none_failed_min_one_success")(first)

        lane.expand(n=task(lambda: [1, 2], task_id="items")())
    assert [value for name, value in results(await run_dag(dag)).items() if "second" in name] == [-1, -2]


async def test_a_branch_in_a_mapped_group_decides_for_its_own_index(run_dag):
    with DAG("dag") as dag:

        @task_group
        def lane(n):
            pick = task.branch(lambda n: "lane.odd" if n % 2 else "lane.even", task_id="pick")(n)
            pick >> [EmptyOperator(task_id="odd"), EmptyOperator(task_id="even")]

        lane.expand(n=[1, 2])
    ran = [
        name
        for name, state in states(await run_dag(dag)).items()
        if state == "success" and "pick" not in name
    ]
    assert sorted(ran) == ["lane.even[1]", "lane.odd[0]"]


@pytest.mark.parametrize("value", ["abc", None, 3])
async def test_a_result_that_cannot_be_mapped_over_fails_its_producer(run_dag, value):
    with DAG("dag") as dag:
        task(lambda n: n, task_id="each").expand(n=task(lambda: value, task_id="items")())
    items, each = (await run_dag(dag)).tasks
    assert (items.state, each.state) == ("failed", "upstream_failed")
    assert "mapped over" in items.error


async def test_bodies_see_the_hosts_resources_but_not_its_context_variables(start):
    user = contextvars.ContextVar("user", default="nobody")
    user.set("caller")

    async def look(resources):
        return [user.get(), resources["db"]]

    dag = single(look)
    assert await (await (await start(dag, resources={"db": "pool"})).trigger(dag)).result("only") == [
        "nobody",
        "pool",
    ]


async def test_a_stopped_engine_says_so(db):
    dag = single(print)
    async with Engine(db, dag) as engine:
        run = await engine.trigger(dag)
        report = await run.wait()
    assert report.tasks[0]["state"] == "success"
    with pytest.raises(EngineStopped):
        await run.report()


async def test_metrics_cover_the_four_signals_and_name_no_run(start):
    dag = single(lambda: 1 / 0, retries=1, retry_delay=0)
    engine = await start(dag, pools={"db": Pool(4)})
    registry = CollectorRegistry()
    registry.register(engine.metrics)
    await (await engine.trigger(dag, run_id="private")).wait()
    sample = registry.get_sample_value
    assert sample("downwind_task_start_latency_seconds_count") == 2
    assert sample("downwind_tasks_finished_total", {"state": "failed"}) == 1
    assert sample("downwind_saturation_ratio", {"resource": "pool:db"}) == 0
    assert (
        sample("downwind_errors_total", {"kind": "retry"})
        == sample("downwind_errors_total", {"kind": "task_failure"})
        == 1
    )
    assert "private" not in engine.metrics.render()


async def test_events_carry_the_dag_run_task_and_try(start):
    captured = structlog.testing.LogCapture()
    logger = structlog.wrap_logger(None, [captured], structlog.make_filtering_bound_logger(logging.DEBUG))
    dag = single(lambda: 1 / 0)
    await (await (await start(dag, logger=logger)).trigger(dag, run_id="7")).wait()
    events = [e for e in captured.entries if e["event"].startswith("task_")]
    assert [(e["event"], e.get("state")) for e in events] == [
        ("task_state", "running"),
        ("task_failed", None),
        ("task_state", "failed"),
    ]
    assert {(e["dag_id"], e["run_id"], e["task_id"], e["try_number"]) for e in events} == {
        ("dag", "7", "only", 1)
    }


async def test_the_last_datetime_is_a_logical_date_that_can_be_read_back(start):
    with DAG("d") as dag:
        task(lambda ds: ds, task_id="day")()
    run = await (await start(dag)).trigger(dag, run_id="last", logical_date=datetime.max)
    assert await run.result("day") == "9999-12-31"
