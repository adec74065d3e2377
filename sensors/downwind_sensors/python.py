"""A sensor whose check is a function."""

from typing import Any

from downwind import BaseSensorOperator, Context, PythonOperator
from downwind.plugin import is_async_callable


class PythonSensor(BaseSensorOperator, PythonOperator):
    """Calls a function, sync or async, until it returns something true. `@task.sensor` makes one."""

    @property
    def pokes_on_loop(self) -> bool:
        if type(self).poke is PythonSensor.poke:
            return is_async_callable(self.python_callable)
        return super().pokes_on_loop

    def poke(self, context: Context) -> Any:
        return PythonOperator.execute(self, context)
