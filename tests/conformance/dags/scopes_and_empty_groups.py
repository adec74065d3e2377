"""Nested setup scopes, and edges through an empty group or a label."""

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Label, TaskGroup


def step(name):
    return EmptyOperator(task_id=name)


def work(name):
    return BashOperator(task_id=name, bash_command="true", do_xcom_push=False)


with DAG("scopes_and_empty_groups"):
    step("before") >> TaskGroup("nothing") >> step("after")
    outside, added = step("outside"), work("added")
    with work("outer_down").as_teardown(setups=work("outer_up")) as scope:
        outside >> work("fed")
        work("free")
        scope.add_task(added)
        with work("inner_down").as_teardown(setups=work("inner_up")):
            work("first") >> work("second")
    with TaskGroup("pair") as pair:
        step("a"), step("b")
    step("source") >> Label("both") >> pair >> Label("on") >> step("sink")
