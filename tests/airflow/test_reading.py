import pytest

from downwind.plugin import DagFile
from downwind_airflow.reading import identify

PLAIN = "from airflow import DAG\n"


@pytest.fixture
def read(project):
    def read(text, asked=None, **others):
        folder = project({"dags/it.py": text} | {f"dags/{name}.py": other for name, other in others.items()})
        return identify(DagFile(str(folder / "it.py"), "it.py", "it", (str(folder),), 30), asked)

    return read


@pytest.mark.parametrize(
    ("text", "version", "why"),
    [
        ("from airflow.sdk import DAG", 3, "line 1 imports airflow.sdk.DAG"),
        ("from airflow import sdk\nx = '{{ execution_date }}'", 3, "imports airflow.sdk"),
        ("from airflow.providers.standard.operators.bash import BashOperator", 3, "providers.standard"),
        ("\ufeff" + PLAIN + "DAG('a',\r\n schedule_interval=None)", 2, "line 2 passes schedule_interval"),
        ("from airflow.operators.dummy import DummyOperator", 2, "operators.dummy"),
        ("from airflow.operators.bash_operator import BashOperator", 2, "bash_operator"),
        ("import airflow\nairflow.utils.dates.days_ago(1)", 2, "calls days_ago"),
        (PLAIN + "x = 'echo {{ next_ds }}'", 2, "next_ds in a template"),
        (PLAIN + "def f(**c): return c['execution_date']", 2, "reads execution_date"),
    ],
)
def test_a_files_spellings_decide(read, text, version, why):
    reading = read(text)
    assert (reading.version, reading.decided) == (version, True)
    assert why in reading.why


@pytest.mark.parametrize(
    "text",
    [
        PLAIN + "from airflow.operators.bash import BashOperator\nfrom airflow.decorators import task",
        "try:\n    from airflow.sdk import DAG\nexcept ImportError:\n    from airflow import DAG",
        PLAIN + "# schedule_interval was here",
        PLAIN + "def broken(:",
    ],
)
def test_spellings_that_both_versions_take_leave_it_to_the_option(read, text):
    assert not read(text).decided
    assert [(read(text, asked).version, read(text, asked).decided) for asked in (2, 3)] == [
        (2, True),
        (3, True),
    ]


def test_the_option_outweighs_a_likely_spelling_but_not_a_certain_one(read):
    assert read(PLAIN + "x = '{{ next_ds }}'", 3).version == 3
    reading = read("from airflow.sdk import DAG", 2)
    assert reading.version == 3
    assert "which Airflow 2 cannot load" in reading.why


def test_the_projects_own_modules_count_however_they_import_each_other(read):
    reading = read(
        "from factory import build", factory="import it, inner", inner="from airflow.sdk import DAG"
    )
    assert (reading.version, reading.why) == (3, "line 1 of inner.py imports airflow.sdk.DAG")


@pytest.mark.parametrize("text", ["from downwind import DAG  # was an airflow DAG", "import json"])
def test_other_files_are_not_airflows(read, text):
    assert read(text) is None
