"""Mapping over dicts and tuples, with defaults, labels and a mapped custom operator."""

from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.models import BaseOperator
from airflow.operators.python import get_current_context


class Add(BaseOperator):
    template_fields = ("text",)

    def __init__(self, a, b=0, text="", **kwargs):
        super().__init__(**kwargs)
        self.a, self.b, self.text = a, b, text

    def execute(self, context):
        return [self.a + self.b, self.text, self.retries, self.params["p"]]


with DAG(
    "v2_mapping_details",
    start_date=datetime(2024, 1, 1),
    schedule=None,
    default_args={"retries": 1, "retry_delay": 0},
    params={"p": 1},
):

    @task
    def give(value):
        return value

    @task(map_index_template="{{ label }}")
    def kind(item):
        get_current_context()["label"] = str(item)
        return [type(item).__name__, item]

    @task(multiple_outputs=True)
    def parts(n):
        return {"n": n}

    @task
    def total(values):
        return [len(values), sum(values), values[-1]]

    @task(map_index_template="{{ absent }}", retries=0)
    def bad_label(n):
        return n

    kind.override(task_id="pairs").expand(item=give.override(task_id="dict")({"a": 1}))
    kind.override(task_id="literal_pairs").expand(item={"a": 1})
    kind.override(task_id="zipped").expand(
        item=give.override(task_id="x")([1]).zip(give.override(task_id="y")((2, 3)))
    )
    Add.partial(task_id="add", b=10, text="{{ ds }}").expand(a=[1])
    Add.partial(task_id="rows").expand_kwargs([{"a": 1, "text": "{{ ds }}"}])
    Add.partial(task_id="pulled", a=1).expand(text=give.override(task_id="texts")(["{{ '{{ ds }}' }}"]))
    total(give.override(task_id="some").expand(value=[1, None, 2]))
    parts.expand(n=[1])
