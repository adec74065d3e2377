"""The sensors that Airflow has in a second, deferring form. Here every sensor waits without a slot."""

import downwind_sensors
from downwind_airflow.operator import adapted


def _deferring(native: type) -> type:
    return type(f"{native.__name__}Async", (adapted(native),), {"deferrable": True, "__module__": __name__})


DateTimeSensorAsync = _deferring(downwind_sensors.DateTimeSensor)
TimeSensorAsync = _deferring(downwind_sensors.TimeSensor)
TimeDeltaSensorAsync = _deferring(downwind_sensors.TimeDeltaSensor)
