"""Operators that run another operator, with a context that may be a plain dict."""

from datetime import datetime

from airflow import DAG
from airflow.models import BaseOperator
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator


class Twice(BaseOperator):
    def execute(self, context):
        inner = [BashOperator(task_id="inner", bash_command=f"echo {word}") for word in ("a", "'{{ ds }}'")]
        return [operator.execute(context) for operator in inner]


class Prefixed(BashOperator):
    def __init__(self, word, **kwargs):
        super().__init__(bash_command="", **kwargs)
        self.word = word

    def execute(self, context):
        self.bash_command = f"echo {self.word} {context['ds']}"
        return super().execute(context).upper()


class Doubles(PythonOperator):
    def execute_callable(self):
        return 2 * super().execute_callable()


def with_dict(**kwargs):
    inner = PythonOperator(task_id="inner", python_callable=lambda ds, n: [ds, n], op_kwargs={"n": 1})
    return [
        inner.execute(kwargs),
        BashOperator(task_id="shell", bash_command="echo b").execute(context=kwargs),
    ]


with DAG("v2_nested_execute", start_date=datetime(2024, 1, 1), schedule=None):
    Twice(task_id="twice")
    Prefixed(task_id="prefixed", word="day")
    Doubles(task_id="doubles", python_callable=lambda: 2)
    PythonOperator(task_id="with_dict", python_callable=with_dict)
