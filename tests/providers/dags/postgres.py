from airflow.decorators import task
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.postgres.operators.postgres import PostgresOperator

from airflow import DAG

with DAG("postgres", default_args={"postgres_conn_id": "shop"}) as dag:
    create = PostgresOperator(task_id="create", sql="CREATE TABLE sales (id INT PRIMARY KEY, price NUMERIC)")

    @task
    def load():
        with open("rows.csv", "w") as file:
            file.write("1,2.50\n2,4\n")
        hook = PostgresHook("shop")
        hook.copy_expert("COPY sales FROM STDIN WITH CSV", "rows.csv")
        hook.insert_rows("public.sales", [(2, 5)], ["id", "price"], replace=True)
        with hook.get_sqlalchemy_engine().connect() as connection:
            return connection.exec_driver_sql("SELECT COUNT(*) FROM sales").scalar()

    total = PostgresOperator(
        task_id="total",
        sql="SELECT SUM(price), current_setting('application_name') FROM sales WHERE id >= %(least)s",
        parameters={"least": 1},
        runtime_parameters={"application_name": "the shop"},
    )

    @task
    def read(rows):
        return [type(rows[0][0]).__name__, str(rows[0][0]), rows[0][1]]

    create >> load() >> total
    read(total.output)
