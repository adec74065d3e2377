from airflow.decorators import task
from airflow.hooks.base import BaseHook
from airflow.providers.common.sql.operators.generic_transfer import GenericTransfer
from airflow.providers.common.sql.operators.sql import (
    BranchSQLOperator,
    SQLCheckOperator,
    SQLColumnCheckOperator,
    SQLExecuteQueryOperator,
)
from airflow.providers.common.sql.sensors.sql import SqlSensor

from airflow import DAG

with DAG("sql", default_args={"conn_id": "shop"}, params={"least": 2}):
    create = SQLExecuteQueryOperator(
        task_id="create",
        sql=[f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, item TEXT)" for name in ("sales", "copies")],
    )

    @task
    def fill():
        hook = BaseHook.get_hook("shop")
        hook.insert_rows("sales", [(1, "tea"), (2, "café"), (3, "it's")], ["id", "item"])
        return [type(hook).__name__, hook.dialect_name]

    @task.sql(conn_id="shop")
    def decorated(column):
        return f"SELECT {column} FROM sales WHERE id = {{{{ params.least }}}}"

    sensor = SqlSensor(task_id="sensor", sql="SELECT COUNT(*) FROM sales", poke_interval=0.05)
    branch = BranchSQLOperator(
        task_id="branch", sql="SELECT 1", follow_task_ids_if_true=["yes"], follow_task_ids_if_false=["no"]
    )
    branch >> [SQLExecuteQueryOperator(task_id=name, sql="SELECT 7") for name in ("yes", "no")]
    transfer = GenericTransfer(
        task_id="transfer",
        sql="SELECT * FROM sales",
        destination_table="copies",
        source_conn_id="shop",
        destination_conn_id="shop",
    )
    transfer >> SQLExecuteQueryOperator(task_id="copied", sql="SELECT COUNT(*) FROM copies")
    checks = {"id": {"min": {"equal_to": 1}}}
    readers = [
        SQLExecuteQueryOperator(task_id="from_file", sql="select.sql"),
        SQLCheckOperator(task_id="bad_check", sql="SELECT COUNT(*) FROM sales WHERE id > 9"),
        SQLColumnCheckOperator(task_id="columns", table="sales", column_mapping=checks, do_xcom_push=False),
        SQLExecuteQueryOperator.partial(task_id="mapped").expand(sql=["SELECT 1", "SELECT 2"]),
    ]
    create >> [fill(), sensor] >> transfer >> [*readers, branch, decorated("item")]
