from downwind import DAG, task
from support import results


async def test_results_flow_between_async_and_blocking_tasks(run_dag):
    with DAG("flow") as dag:

        @task
        async def first():
            return 20

        @task
        def second(number):
            return number + 1

        second(first())

    report = await run_dag(dag)
    assert report.state == "success"
    assert results(report) == {"first": 20, "second": 21}
