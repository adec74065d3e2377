"""Which branches and short circuits keep their result; SkipMixin; run_if."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import BranchPythonOperator, ShortCircuitOperator
from airflow.sdk import BaseOperator, DAG, SkipMixin, task


class Gate(BaseOperator, SkipMixin):
    def execute(self, context):
        self.skip(context["ti"], self.downstream_list)
        return "shut"


with DAG("skips_and_results"):
    BranchPythonOperator(task_id="all", python_callable=lambda: "only") >> EmptyOperator(task_id="only")
    BranchPythonOperator(task_id="leaf", python_callable=lambda: "only")
    BranchPythonOperator(task_id="empty", python_callable=list) >> EmptyOperator(task_id="after_empty")
    ShortCircuitOperator(task_id="false_leaf", python_callable=lambda: 0)
    ShortCircuitOperator(task_id="false", python_callable=lambda: "") >> EmptyOperator(task_id="after_false")
    Gate(task_id="gate") >> EmptyOperator(task_id="after_gate", trigger_rule="all_done")

    @task.run_if(lambda context: context["ds"] == "1999-01-01")
    @task
    def not_today():
        return 1

    @task.skip_if(lambda context: (False, "never"))
    @task.bash
    def today():
        return "echo ran"

    @task.short_circuit
    def each(n):
        return n

    not_today(), today()
    each.expand(n=[0, 1]) >> EmptyOperator(task_id="after_mapped")
