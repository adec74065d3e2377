"""Sensors that fail, skip or give a value; templates and hooks inside them."""

from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import BaseSensorOperator, DAG, PokeReturnValue
from airflow.sdk.exceptions import AirflowFailException


class Counts(BaseSensorOperator):
    template_fields = ("day",)

    def __init__(self, day, **kwargs):
        super().__init__(**kwargs)
        self.day, self.pokes = day, 0

    def poke(self, context):
        self.pokes += 1
        return PokeReturnValue(self.pokes == 3, [self.day, self.pokes])


def broken():
    raise ValueError("no")


def fatal():
    raise AirflowFailException("no")


with DAG("sensor_details", default_args={"poke_interval": 0.1, "timeout": 60}):
    Counts(task_id="counts", day="{{ ds }}")
    PythonSensor(
        task_id="kwargs",
        python_callable=lambda ds, n: PokeReturnValue(True, [ds, n]),
        op_kwargs={"n": 1, "x": 2},
    )
    PythonSensor(task_id="truthy", python_callable=lambda: "yes")
    PythonSensor(task_id="never_fail", python_callable=broken, never_fail=True)
    PythonSensor(task_id="never_fail_timeout", python_callable=lambda: False, never_fail=True, timeout=0.3)
    PythonSensor(task_id="silent", python_callable=broken, silent_fail=True, timeout=0.3)
    PythonSensor(task_id="soft_fatal", python_callable=fatal, soft_fail=True)
    PythonSensor.partial(task_id="mapped", python_callable=lambda n: n, timeout=0.3, soft_fail=True).expand(
        op_args=[[0], [1]]
    )
