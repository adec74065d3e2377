"""Templates in objects, in mapped arguments and in literal(); newlines; plain params."""

# case: {"conf": {"text": "a; b & $c", "words": "x  y"}}

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, literal, task


class Holder:
    def __init__(self, text):
        self.template_fields = ("text",)
        self.text = text


with DAG("template_details", params={"word": "{{ ds }}"}):

    @task
    def same(value):
        return getattr(value, "text", value)

    def show(name, value):
        return same.override(task_id=name)(value)

    show("object", Holder("{{ ds }}"))
    show("literal", literal("{{ ds }}"))
    show("newlines", ["a\n\n", "b\r\nc", "{{ 1 }}\n"])
    show("param_once", "{{ params.word }}")
    show("conf_get", "{{ dag_run.conf.get('absent', 'x') }} {{ var.json.get('absent', 3) }}")
    show(
        "macros",
        "{{ macros.ds_add(ds, 1) }} {{ macros.dateutil.parser.parse(ds).year }} {{ macros.time.gmtime(0)[0] }}",
    )
    show(
        "zone",
        "{{ data_interval_end.in_timezone('Asia/Tokyo').at(1) }} {{ dag.timezone.convert(logical_date) }}",
    )
    show("private", "{{ task._nothing is defined }}")
    same.override(task_id="mapped").expand(value=["{{ ds }}"])
    BashOperator.partial(task_id="mapped_bash", env={"A": "{{ ds }}"}).expand(
        bash_command=["echo $A {{ ds }}"]
    )
    BashOperator(task_id="spliced", bash_command="echo {{ params.flags }}", params={"flags": "a; echo b"})
    BashOperator(task_id="from_conf", bash_command="echo '{{ dag_run.conf.text }}' {{ dag_run.conf.words }}")
