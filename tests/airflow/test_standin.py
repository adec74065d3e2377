"""What Airflow files can do beyond one run of one DAG, which is all that the recordings cover."""

import asyncio
from datetime import UTC, datetime
from email import message_from_bytes, policy
from types import SimpleNamespace

import pytest
from aiosmtpd.smtp import SMTP

from support import results, states, until, until_state


def day(number):
    return datetime(2024, 3, number, tzinfo=UTC)


async def run(engine, dag_id, number=1, conf=None):
    return await (await engine.trigger(dag_id, conf, logical_date=day(number))).wait()


async def test_a_project_of_airflow_1_with_plugins_and_settings(project, start, monkeypatch):
    monkeypatch.setenv("AIRFLOW__OPERATORS__DEFAULT_OWNER", "data")
    folder = project(
        {
            "airflow.cfg": "[core]\ndefault_timezone=Asia/Tokyo\ndefault_task_retries=2\n[own]\nkey=50%",
            "include/names.py": "TABLE = 'sales'",
            "plugins/stage.py": """
                from airflow.models import BaseOperator
                from airflow.plugins_manager import AirflowPlugin

                class Stage(BaseOperator):
                    template_fields = ["sql"]
                    template_ext = [".sql"]

                    def __init__(self, sql, params, *args, **kwargs):
                        super().__init__(*args, **kwargs)
                        self.sql, self.params = sql, params

                    def execute(self, context):
                        return [self.sql, self.owner, self.retries, self.dag.start_date.isoformat()]

                def shout(text):
                    return text.upper()

                class Plugin(AirflowPlugin):
                    name, operators, macros = "own", [Stage], [shout]
            """,
            "dags/etl/load.sql": "select {{ macros.own.shout(params.table) }} {{ conf.get('own', 'key') }}\n",
            "dags/etl/1-load.py": """
                import airflow
                from airflow.operators.own import Stage
                from airflow.operators import BashOperator
                from include.names import TABLE

                dag = airflow.DAG("load", start_date=airflow.utils.timezone.datetime(2024, 3, 1))
                stage = Stage("load.sql", {"table": TABLE}, task_id="stage", dropped_in_2=1, dag=dag)
                command = "echo {{ dag.timezone.name }}"
                dag >> BashOperator(task_id="zone", bash_command=command, xcom_push=True)
            """,
        }
    )
    engine = await start(folder / "etl/1-load.py", schedules=False)
    assert results(await run(engine, "load")) == {
        "stage": ["select SALES 50%", "data", 2, "2024-02-29T15:00:00+00:00"],
        "zone": "Asia/Tokyo",
    }


async def test_what_a_file_changes_after_making_a_task_holds_in_every_worker(project, start):
    file = """
        import os
        from airflow import DAG
        from airflow.exceptions import AirflowSkipException
        from airflow.models import Param
        from airflow.operators.bash import BashOperator

        def skip(context):
            raise AirflowSkipException

        with DAG("late", schedule=None, params={"n": Param(1)}, user_defined_macros={"os": os}) as dag:
            for name in "abcd":
                BashOperator(task_id=name, bash_command="false").pre_execute = skip
            command = f"echo {dag.params.get('n')} " + "{{ os.path.basename('/a/b') }}"
            BashOperator(task_id="show", bash_command=command)
    """
    report = await run(await start(project({"dags/late.py": file})), "late")
    assert states(report) == dict.fromkeys("abcd", "skipped") | {"show": "success"}
    assert results(report) == {"show": "1 b"}


async def test_tasks_look_up_other_runs_and_start_them(project, start):
    file = """
        from datetime import datetime
        from airflow.api.common.trigger_dag import trigger_dag
        from airflow.decorators import dag, task
        from airflow.models import DagRun, XCom
        from airflow.utils.session import create_session

        @dag(schedule_interval="@daily", start_date=datetime(2024, 1, 1), max_consecutive_failed_dag_runs=2)
        def daily():
            @task
            def mark(ds, ti, params):
                before = ti.xcom_pull("mark", key="day", include_prior_dates=True)
                assert not params.get("fail")
                ti.xcom_push("day", ds)
                return before

            @task
            def look(ti, prev_data_interval_end_success, prev_execution_date_success):
                with create_session() as session:
                    found = DagRun.find("daily", state="success", session=session)
                return [
                    [run.execution_date.day for run in found],
                    [run.get_task_instance("mark").xcom_pull("mark", key="day") for run in found],
                    ti.previous_ti and ti.previous_ti.state,
                    str(prev_data_interval_end_success),
                    XCom.get_one(prev_execution_date_success, "day", "mark", "daily"),
                ]

            mark() >> look()

        @dag(schedule_interval=None)
        def other():
            @task
            def start(ti):
                pulled = ti.xcom_pull("mark", dag_id="daily", key="day")
                return [pulled, trigger_dag("daily", "mine", '{"fail": 1}', datetime(2024, 3, 9)).conf]

            start()

        daily(), other()
    """
    engine = await start(project({"dags/daily.py": file}), schedules=False)
    await run(engine, "daily", 1)
    await run(engine, "daily", 2, {"fail": True})
    assert results(await run(engine, "daily", 3)) == {
        "mark": "2024-03-01",
        "look": [[1], ["2024-03-01"], "upstream_failed", "2024-03-01 00:00:00+00:00", "2024-03-01"],
    }
    assert results(await run(engine, "other", 3)) == {"start": ["2024-03-03", {"fail": 1}]}
    await (await engine.get_run("daily", "mine")).wait()
    assert not (await engine.dag_status("daily")).paused
    await run(engine, "daily", 10, {"fail": True})
    assert (await engine.dag_status("daily")).paused


async def test_a_subdags_retry_repeats_what_failed_and_its_clear_everything(project, start):
    file = """
        from datetime import datetime
        from airflow import DAG
        from airflow.operators.bash_operator import BashOperator
        from airflow.operators.subdag_operator import SubDagOperator

        def section():
            sub = DAG("whole.part", start_date=datetime(2024, 1, 1), schedule_interval="@hourly")
            first = BashOperator(task_id="first", bash_command="echo {{ data_interval_start | ds }}", dag=sub)
            first >> BashOperator(task_id="flaky", bash_command="test {{ ti.try_number }} != 1", dag=sub)
            return sub

        with DAG("whole", start_date=datetime(2024, 1, 1), schedule_interval="@daily"):
            SubDagOperator(task_id="part", subdag=section(), retries=1, retry_delay=0)
    """
    engine = await start(project({"dags/whole.py": file}), schedules=False)
    parent = await engine.trigger("whole", logical_date=day(2))

    async def tries():
        assert (await parent.wait()).state == "success"
        report = await (await engine.get_run("whole.part", parent.run_id)).report()
        assert results(report)["first"] == "2024-03-01"
        return [task.tries for task in report.tasks]

    assert await tries() == [1, 2]
    await parent.clear("part")
    assert await tries() == [2, 3]
    assert (await engine.dag_status("whole.part")).next_run is None


async def test_assets_objects_and_approvals_in_airflow_3(project, start, tmp_path):
    file = """
        from dataclasses import dataclass
        import pendulum
        from airflow.providers.standard.operators.hitl import ApprovalOperator
        from airflow.sdk import DAG, Metadata, ObjectStoragePath, asset, task

        @asset(uri="s3://bucket/sales", schedule=None)
        def sales(self):
            yield Metadata(self, {"rows": 3})

        @dataclass
        class Saved:
            path: ObjectStoragePath
            at: pendulum.DateTime

        with DAG("reader", schedule=sales):
            @task(inlets=[sales])
            def save(triggering_asset_events, inlet_events, var):
                [(key, [event])] = triggering_asset_events.items()
                path = ObjectStoragePath(f"file://{var['value'].folder}", conn_id="fs") / "out.txt"
                path.write_text(f"{key.uri} {event.source_dag_run.dag_id} {inlet_events[sales][-1].extra}")
                return Saved(path, pendulum.datetime(2024, 1, 1, tz="Asia/Tokyo"))

            @task
            def read(saved):
                return [saved.path.read_text(), saved.path.conn_id, saved.at.add(days=1).timezone_name]

            ask = ApprovalOperator(task_id="ask", subject="Go on?")
            read(save()) >> ask >> task(lambda: 1, task_id="after")()
    """
    engine = await start(project({"dags/sales.py": file}), variables={"folder": str(tmp_path)})
    await run(engine, "sales")

    async def readers():
        return (await engine.list_runs("reader")).items

    [found] = await until(readers)
    reader = await engine.get_run("reader", found.run_id)
    assert await reader.result("read") == ["s3://bucket/sales sales {'rows': 3}", "fs", "Asia/Tokyo"]
    await until_state(reader, "ask", "deferred")
    await reader.reject("ask", by="ada")
    report = await reader.wait()
    assert (report.state, states(report)["after"]) == ("success", "skipped")


@pytest.fixture
async def inbox(monkeypatch):
    received = []

    async def take(server, session, envelope):
        received.append(envelope)
        return "250 OK"

    handler = SimpleNamespace(handle_DATA=take)
    loop = asyncio.get_running_loop()
    async with await loop.create_server(lambda: SMTP(handler, hostname="test"), "127.0.0.1", 0) as server:
        monkeypatch.setenv("AIRFLOW__SMTP__SMTP_HOST", "127.0.0.1")
        monkeypatch.setenv("AIRFLOW__SMTP__SMTP_PORT", str(server.sockets[0].getsockname()[1]))
        yield received


async def test_email_operator_sends_html_with_files(project, start, inbox):
    file = """
        from airflow import DAG
        from airflow.operators.email import EmailOperator

        with DAG("mail", schedule=None):
            EmailOperator(
                task_id="send", to="a@x.test; b@x.test", bcc=["c@x.test"], subject="Día {{ ds }}",
                html_content="<b>hi</b>", files=[__file__],
            )
    """
    assert (await run(await start(project({"dags/mail.py": file})), "mail")).state == "success"
    [envelope] = inbox
    message = message_from_bytes(envelope.content, policy=policy.default)
    assert set(envelope.rcpt_tos) == {"a@x.test", "b@x.test", "c@x.test"}
    assert (message["Subject"], message["Bcc"]) == ("Día 2024-03-01", None)
    assert message.get_body(("html",)).get_content().strip() == "<b>hi</b>"
    assert [part.get_filename() for part in message.iter_attachments()] == ["mail.py"]
