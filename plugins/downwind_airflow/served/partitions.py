"""Asset partitions, which the engine does not have.

A DAG that is scheduled by them loads and can be triggered, and `check` says that it is not scheduled.
So nothing here is ever asked for more than its name.
"""

from enum import StrEnum
from typing import Any

from downwind import Timetable

_PERIODS = ("Hour", "Day", "Week", "Month", "Quarter", "Year")
_TIMETABLES = ("CronPartitionTimetable", "PartitionedAssetTimetable", "PartitionedAtRuntime")
_PARTS = (
    *(f"StartOf{period}Mapper" for period in _PERIODS),
    *(f"{period}Window" for period in (*_PERIODS, "Segment", "")),
    *(
        f"{kind}Mapper"
        for kind in ("AllowedKey", "Chain", "FanOut", "FixedKey", "Identity", "Product", "Rollup")
    ),
    "MinimumCount",
    "WaitForAll",
)


class _Declaration:
    Direction = StrEnum("Direction", "FORWARD BACKWARD")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass


class _Partitioned(_Declaration, Timetable):
    refusal = "It is scheduled by asset partitions, which downwind does not have. Use plain assets or a cron."

    def next_dagrun_info(self, **_: Any) -> None:
        return None


globals().update({name: type(name, (_Declaration,), {}) for name in _PARTS})
globals().update({name: type(name, (_Partitioned,), {}) for name in _TIMETABLES})
__all__ = [*_PARTS, *_TIMETABLES]
