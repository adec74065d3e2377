"""Sensors: tasks that wait, for as long as it takes, without holding a slot or a thread."""

from downwind import BaseSensorOperator, PokeReturnValue
from downwind_sensors.bash import BashSensor
from downwind_sensors.batch import BatchSensor
from downwind_sensors.external import ExternalTaskMarker, ExternalTaskSensor
from downwind_sensors.files import FileSensor
from downwind_sensors.http import HttpSensor
from downwind_sensors.python import PythonSensor
from downwind_sensors.signals import ApprovalSensor, SignalSensor
from downwind_sensors.sql import SqlSensor
from downwind_sensors.temporal import (
    DateTimeSensor,
    DateTimeTrigger,
    DayOfWeekSensor,
    TimeDeltaSensor,
    TimeDeltaTrigger,
    TimeSensor,
    WaitSensor,
)

__all__ = [
    "ApprovalSensor",
    "BaseSensorOperator",
    "BashSensor",
    "BatchSensor",
    "DateTimeSensor",
    "DateTimeTrigger",
    "DayOfWeekSensor",
    "ExternalTaskMarker",
    "ExternalTaskSensor",
    "FileSensor",
    "HttpSensor",
    "PokeReturnValue",
    "PythonSensor",
    "SignalSensor",
    "SqlSensor",
    "TimeDeltaSensor",
    "TimeDeltaTrigger",
    "TimeSensor",
    "WaitSensor",
]
