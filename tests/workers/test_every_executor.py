"""What every executor does, and what those with processes of their own do besides."""

import asyncio
import ctypes
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from downwind import (
    DAG,
    AirflowFailException,
    AirflowSkipException,
    BaseOperator,
    BaseSensorOperator,
    Connection,
    EmptyOperator,
    NotFound,
    Variable,
    mask_secret,
    task,
    task_group,
)
from support import results, states, until, until_state
from workers_support import errors, is_running, pids_in, write

every = pytest.mark.parametrize("options", ["loop", "thread", "process", "dask"], indirect=True)
remote = pytest.mark.parametrize("options", ["process", "dask"], indirect=True)


@dataclass
class Order:
    item: str
    price: Decimal


class OutOfTea(Exception):
    def __init__(self, *, cups):
        super().__init__(f"{cups} cups short")
        self.cups = cups


@every
async def test_values_and_context_go_in_and_come_out(start_on):
    with DAG("d", params={"size": 1}) as dag:

        @task
        async def make(ti, dag_run, ds, params):
            ti.xcom_push("seen", [ds, dag_run.conf, params["size"], ti.try_number])
            return Order("tea", Decimal("1.50")), "x" * 300_000

        @task
        def numbers():
            return [1, 2, 3]

        @task
        def double(number):
            return 2 * number

        @task_group
        def twice(number):
            return double(double(number))

        @task
        def read(made, quadrupled, ti):
            return made[0], len(made[1]), list(quadrupled), ti.xcom_pull("make", key="seen")

        read(make(), twice.expand(number=numbers()))

    engine = await start_on(dag)
    run = await engine.trigger(dag, {"size": 2}, logical_date=datetime(2024, 3, 1, tzinfo=UTC))
    seen = ["2024-03-01", {"size": 2}, 2, 1]
    assert await run.result("read") == (Order("tea", Decimal("1.50")), 300_000, [4, 8, 12], seen)


@every
async def test_each_way_of_ending(run_on):
    failures = []
    with DAG("d", default_args={"retries": 1, "retry_delay": 0}) as dag:

        @task
        def second_time(ti):
            assert ti.try_number == 2

        @task
        def skips():
            raise AirflowSkipException

        @task
        def for_good():
            raise AirflowFailException("no more")

        @task(on_failure_callback=lambda context: failures.append(context["exception"]))
        def raises():
            raise OutOfTea(cups=2)

        @task
        def exits():
            sys.exit(3)

        @task
        def unstorable():
            return object()

        @task.branch
        def choose():
            return "left"

        second_time(), skips(), for_good(), raises(), exits(), unstorable()
        choose() >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")]

    report = await run_on(dag)
    assert {one.task_id: (one.state, one.tries) for one in report.tasks if one.task_id != "left"} == {
        "second_time": ("success", 2),
        "skips": ("skipped", 1),
        "for_good": ("failed", 1),
        "raises": ("failed", 2),
        "exits": ("failed", 2),
        "unstorable": ("failed", 2),
        "choose": ("success", 1),
        "right": ("skipped", 0),
    }
    assert errors(report)["exits"] == "SystemExit: 3"
    [exception] = await until(lambda: failures)
    assert (type(exception), exception.cups) == (OutOfTea, 2)
    assert exception.__traceback__ is not None


@every
async def test_settings_and_the_engine_are_within_reach(start_on):
    with DAG("d") as dag:

        @task
        async def reach(engine):
            Variable.set("written", "there")
            await engine.signal("done", 5)
            try:
                await engine.trigger("missing")
            except NotFound as error:
                return (
                    Variable.get("given"),
                    Variable.get("absent", None),
                    Connection.get("db").host,
                    str(error),
                )

        reach()

    engine = await start_on(dag, variables={"given": "here"}, connections={"db": "postgres://host/x"})
    *values, refusal = await (await engine.trigger(dag)).result("reach")
    assert values == ["here", None, "host"]
    assert "no DAG 'missing'" in refusal
    assert await engine.get_variable("written") == "there"


@every
async def test_each_try_has_its_own_masked_log(start_on):
    with DAG("d") as dag:

        @task
        def talk(word):
            mask_secret(f"{word}-secret")
            print(f"printed {word} and {word}-secret")
            logging.getLogger("library").warning("logged é")
            print("no newline", end="")

        talk.expand(word=["one", "two"])

    run = await (await start_on(dag, capture_output=True)).trigger(dag)
    await run.wait()
    for index, word in enumerate(["one", "two"]):
        lines = [line.split(" ", 1)[1] for line in (await run.log("talk", index)).splitlines()]
        assert lines == [f"printed {word} and ***", "WARNING logged é", "no newline"]


@every
async def test_a_sensor_keeps_its_attributes_between_pokes(run_on):
    class Counts(BaseSensorOperator):
        pokes = 0

        def poke(self, context):
            self.pokes += 1
            return self.pokes == 3

    with DAG("d") as dag:
        Counts(task_id="counts", poke_interval=0.01, timeout=60)
    assert states(await run_on(dag)) == {"counts": "success"}


@every
async def test_a_cancelled_coroutine_cleans_up(start_on, tmp_path):
    with DAG("d") as dag:

        @task
        async def hangs():
            try:
                (tmp_path / "began").touch()
                await asyncio.sleep(1000)
            finally:
                await asyncio.sleep(0)
                (tmp_path / "cleaned").touch()

        hangs()

    run = await (await start_on(dag)).trigger(dag)
    await until((tmp_path / "began").exists)
    await run.cancel()
    await until((tmp_path / "cleaned").exists)


@remote
async def test_descriptor_writes_and_children_are_logged_in_order(start_on):
    with DAG("d") as dag:

        @task
        def talk():
            print("first")
            os.write(2, b"second \xff\n")
            subprocess.run(["echo", "third"], check=True)
            print("x" * 200_000)

        talk()

    run = await (await start_on(dag)).trigger(dag)
    await run.wait()
    lines = [line.split(" ", 1)[1] for line in (await run.log("talk")).splitlines()]
    assert lines == ["first", "second \\xff", "third", "x" * 200_000]


@remote
async def test_a_crash_fails_that_try_alone_and_says_why(run_on, tmp_path):
    with DAG("d") as dag:

        @task
        def bystander():
            while not (tmp_path / "over").exists():
                time.sleep(0.01)

        crashes = [
            task(lambda: ctypes.string_at(0), task_id="segfault")(),
            task(lambda: os._exit(7), task_id="exit")(),
            task(lambda: os.kill(os.getpid(), signal.SIGKILL), task_id="killed")(),
        ]
        bystander()
        crashes >> task(lambda: (tmp_path / "over").touch(), task_id="over", trigger_rule="all_done")()

    report = await run_on(dag)
    assert states(report)["bystander"] == "success"
    assert "SIGSEGV" in errors(report)["segfault"]
    assert "code 7" in errors(report)["exit"]
    assert "memory" in errors(report)["killed"]


@remote
@pytest.mark.parametrize("how", ["timeout", "clear"])
async def test_a_stopped_try_and_its_children_are_gone_before_the_next(start_on, tmp_path, how):
    pids = tmp_path / "pids"
    with DAG("d") as dag:

        @task(execution_timeout=2 if how == "timeout" else None, retries=1, retry_delay=0)
        def stubborn(ti):
            if ti.try_number > 1:
                return subprocess.getoutput(f"ps -o stat= -p {','.join(pids.read_text().split())}")
            children = [
                subprocess.Popen(["sleep", "1000"], start_new_session=apart) for apart in (False, True)
            ]
            pids.write_text(f"{os.getpid()} {children[0].pid} {children[1].pid}\n")
            while True:
                try:
                    time.sleep(1000)
                except BaseException:
                    continue

        stubborn()

    run = await (await start_on(dag)).trigger(dag)
    await pids_in(pids)
    if how == "clear":
        await run.clear()
    assert all(state.startswith("Z") for state in (await run.result("stubborn")).split())


@remote
async def test_on_kill_may_take_its_time(start_on, tmp_path):
    class Remote(BaseOperator):
        def execute(self, context):
            (tmp_path / "began").touch()
            time.sleep(1000)

        def on_kill(self):
            time.sleep(1.3)
            (tmp_path / "called off").touch()

    with DAG("d") as dag:
        Remote(task_id="t")
    run = await (await start_on(dag)).trigger(dag)
    await until((tmp_path / "began").exists)
    await run.cancel()
    await until((tmp_path / "called off").exists)


@remote
async def test_a_try_leaves_nothing_to_the_next(start_on):
    with DAG("d") as dag:

        @task
        def changes():
            before = os.getpid(), os.getcwd(), os.environ.get("LEFT")
            os.environ["LEFT"] = "behind"
            os.chdir("/")
            return before

        @task
        def leaves_a_child():
            return subprocess.Popen(["sleep", "1000"]).pid

        @task
        def leaves_a_thread():
            threading.Thread(target=time.sleep, args=(1000,)).start()
            return os.getpid()

        changes() >> changes() >> leaves_a_child() >> leaves_a_thread()

    engine = await start_on(dag)
    seen = results(await (await engine.trigger(dag)).wait())
    assert seen["changes"] == seen["changes__1"]
    assert not is_running(seen["leaves_a_thread"])
    await until(lambda: not is_running(seen["leaves_a_child"]))


@remote
async def test_a_slow_import_is_no_part_of_a_timeout(start_on, tmp_path):
    file = write(
        tmp_path / "slow.py",
        f"""
        import os, time
        from downwind import DAG, task
        time.sleep(0 if os.getpid() == {os.getpid()} else 2)
        with DAG("slow"):
            task(lambda: os.getpid(), task_id="t", execution_timeout=1.5)()
        """,
    )
    assert await (await (await start_on(file)).trigger("slow")).result("t") != os.getpid()


@remote
async def test_airflow_files_do_not_see_each_others_environment(start_on, tmp_path):
    for name in ("north", "south"):
        write(
            tmp_path / "dags" / f"{name}.py",
            f"""
            import os
            from airflow.sdk import DAG, BaseHook, Variable, task

            os.environ["AIRFLOW_CONN_DB"] = "postgres://{name}/x"
            os.environ["ONLY_{name}"] = "1"
            GREETING = Variable.get("greeting")

            with DAG("{name}"):
                @task
                def look():
                    own = [name for name in os.environ if name.startswith("ONLY_")]
                    return [BaseHook.get_connection("db").host, own, GREETING]
                look()
            """,
        )
    engine = await start_on(tmp_path / "dags", variables={"greeting": "hi"}, connections={"db": "x://other"})
    await engine.reload()
    for name in ("north", "south"):
        assert await (await engine.trigger(name)).result("look") == [name, [f"ONLY_{name}"], "hi"]
    assert "AIRFLOW_CONN_DB" not in os.environ
    assert "airflow" not in sys.modules


@remote
async def test_an_import_that_outlasts_its_try_can_still_read_variables(start_on, tmp_path):
    file = write(
        tmp_path / "d.py",
        f"""
        import os, pathlib, time
        from downwind import DAG, Variable, task
        HERE = pathlib.Path({str(tmp_path)!r})

        def wait_for(name):
            while not (HERE / name).exists():
                time.sleep(0.01)

        if (HERE / "busy").exists():
            (HERE / "importing").touch()
            wait_for("over")
            (HERE / Variable.get("word")).touch()

        with DAG("d"):
            task(lambda: (HERE / "busy").touch() or wait_for("importing"), task_id="t")()
        """,
    )
    engine = await start_on(file, variables={"word": "tea"})
    first = await engine.trigger("d")
    await until((tmp_path / "busy").exists)
    second = await engine.trigger("d")
    assert [(await run.wait()).state for run in (first, second)] == ["success"] * 2
    (tmp_path / "over").touch()
    await until((tmp_path / "tea").exists, seconds=25)


@remote
async def test_a_bash_task_triggers_a_dag_with_the_airflow_command(start_on, tmp_path):
    file = write(
        tmp_path / "chain.py",
        """
        from airflow.providers.standard.operators.bash import BashOperator
        from airflow.sdk import DAG, task

        COMMANDS = {
            "old": '''airflow trigger_dag -r old --conf '{"word": "é a"}' target''',
            "new": '''airflow dags trigger target --run-id new -c '{"word": "b"}' -e 2024-03-01''',
            "missing": "airflow dags trigger nowhere",
            "bad_conf": "airflow dags trigger target --conf nonsense",
            "other": "airflow db reset",
        }
        with DAG("source"):
            for name, command in COMMANDS.items():
                BashOperator(task_id=name, bash_command=command)
        with DAG("target"):
            task(lambda dag_run: dag_run.conf["word"], task_id="read")()
        """,
    )
    engine = await start_on(file)
    failed = errors(await (await engine.trigger("source")).wait())
    assert failed.keys() == {"missing", "bad_conf", "other"}
    assert "no DAG 'nowhere'" in failed["missing"]
    assert "not JSON" in failed["bad_conf"]
    assert "not available" in failed["other"]
    old, new = [await engine.get_run("target", name) for name in ("old", "new")]
    assert [await old.result("read"), await new.result("read")] == ["é a", "b"]
    assert new.logical_date == datetime(2024, 3, 1, tzinfo=UTC)


@remote
async def test_an_xcom_is_visible_while_its_task_runs(start_on):
    with DAG("d") as dag:

        @task
        def slow(ti):
            ti.xcom_push("job", 7)
            time.sleep(1000)

        slow()

    run = await (await start_on(dag)).trigger(dag)
    await until_state(run, "slow", "running")

    async def pushed():
        return (await run.report()).tasks[0].xcoms == {"job": 7}

    await until(pushed)
