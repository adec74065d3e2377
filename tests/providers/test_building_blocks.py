"""What providers build on, used as a project's own code would. These need no provider."""

import json

from support import downwind

FILE = """
from airflow.decorators.base import DecoratedOperator, task_decorator_factory
from airflow.sdk import DAG, BaseAsyncOperator, BaseOperator, task
from airflow.sdk.log import redact
from airflow.utils.email import build_mime_message
from airflow.utils.timeout import timeout
from airflow.providers.standard.operators.python import PythonOperator


class Loud(DecoratedOperator, PythonOperator):
    def __init__(self, *, python_callable, op_args, op_kwargs, **kwargs):
        call = dict(python_callable=python_callable, op_args=op_args, op_kwargs=op_kwargs)
        super().__init__(kwargs_to_upstream=call, **call, **kwargs)

    def execute(self, context):
        return super().execute(context).upper()


class Part:
    text = "{{ ti.map_index }}"


class Nested(BaseOperator):
    template_fields = ("parts",)
    parts = [Part()]

    def __init__(self, number, **kwargs):
        super().__init__(**kwargs)

    def _render_nested_template_fields(self, content, context, jinja_env, seen_oids):
        self._do_render_template_fields(content, ["text"], context, jinja_env, seen_oids)

    def execute(self, context):
        return self.parts[0].text


class Hoarder(BaseOperator):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.tries = []

    def execute(self, context):
        self.tries.append(context["ti"].try_number)
        assert context["ti"].try_number == 2
        return self.tries


class Later(BaseAsyncOperator):
    async def aexecute(self, context):
        return self.task_display_name, self.dag.dag_display_name


@task
def helpers(ti):
    try:
        with timeout(0.01, "too slow"):
            while True:
                pass
    except BaseException as error:
        late = str(error)
    message, recipients = build_mime_message("a@x.org", "B <b@x.org>; c@x.org", "Hi", "text", bcc="d@x.org")
    states = ti.get_task_states(dag_id=ti.dag_id, run_ids=[ti.run_id], task_ids=["nested", "helpers"])
    return late, recipients, message["Bcc"], redact({"password": "p", "user": "u"}), states[ti.run_id]


with DAG("blocks"):
    loud = task_decorator_factory(task_id="loud", decorated_operator_class=Loud)
    loud(lambda word: word)("{{ dag.dag_id }}")
    Nested.partial(task_id="nested").expand(number=[0, 1]) >> helpers()
    Hoarder(task_id="hoarder", retries=1, retry_delay=0)
    Later(task_id="later")
"""


def test_the_classes_and_functions_that_providers_use(tmp_path):
    (tmp_path / "blocks.py").write_text(FILE)
    done = downwind("run", tmp_path / "blocks.py", "--json", "--max-processes", 1)
    tasks = json.loads(done.stdout)["tasks"]
    assert {(t["task_id"], t["map_index"]): t["xcoms"].get("return_value") for t in tasks} == {
        ("loud", -1): "BLOCKS",
        ("nested", 0): "0",
        ("nested", 1): "1",
        ("hoarder", -1): [2],
        ("later", -1): ["later", "blocks"],
        ("helpers", -1): [
            "too slow",
            ["b@x.org", "c@x.org", "d@x.org"],
            None,
            {"password": "***", "user": "u"},
            {"nested_0": "success", "nested_1": "success", "helpers": "running"},
        ],
    }, done.stderr
