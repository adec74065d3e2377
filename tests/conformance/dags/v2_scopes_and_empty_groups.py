"""Nested setup scopes, and edges through an empty group or a label."""

from datetime import datetime

from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.utils.edgemodifier import Label
from airflow.utils.task_group import TaskGroup


def step(name):
    return EmptyOperator(task_id=name)


def work(name):
    return BashOperator(task_id=name, bash_command="true", do_xcom_push=False)


with DAG("v2_scopes_and_empty_groups", start_date=datetime(2024, 1, 1), schedule=None):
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
