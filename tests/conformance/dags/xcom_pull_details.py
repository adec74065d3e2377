"""xcom_pull around mapped groups, with defaults, with no task and with its own pushes."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task, task_group

with DAG("xcom_pull_details"):

    @task
    def same(n):
        return n

    @task
    def inside(ti=None):
        pulled = ti.xcom_pull(task_ids="each.same")
        return pulled if isinstance(pulled, int) else list(pulled)

    @task_group
    def each(n):
        same(n) >> inside()

    @task
    def pull(ti=None):
        ti.xcom_push("own", 1)
        one = ti.xcom_pull(task_ids="one")
        return {
            "own": [ti.xcom_pull(key="own"), ti.xcom_pull(task_ids="pull", key="own")],
            "one": one if isinstance(one, int) else list(one),
            "gaps": list(ti.xcom_pull(task_ids=["quiet", "plain", "absent"], default="x")),
            "indexes": list(ti.xcom_pull(task_ids="each.same", map_indexes=[1, 7, 0], default="x")),
            "default": ti.xcom_pull(task_ids="quiet", default="x"),
            "none_index": ti.xcom_pull(task_ids="plain", map_indexes=None),
            "positional": ti.xcom_pull("plain", "xcom_pull_details", "return_value"),
            "other_dag": ti.xcom_pull(task_ids="plain", dag_id="absent"),
            "prior": ti.xcom_pull(task_ids="plain", include_prior_dates=True),
            "empty_list": list(ti.xcom_pull(task_ids=[])),
        }

    plain, one = same.override(task_id="plain")(8), same.override(task_id="one").expand(n=[7])
    [each.expand(n=[1, 2]), plain, one, EmptyOperator(task_id="quiet")] >> pull()
    plain >> same.override(task_id="in_text")(f"got {plain}")
