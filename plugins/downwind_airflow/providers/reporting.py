"""Where providers send lineage and counters. As in an Airflow with no reader or StatsD, none is kept."""

from contextlib import nullcontext
from typing import Any


def _drop(*args: Any, **kwargs: Any) -> None:
    pass


class NoOpCollector:
    add_input_asset = add_output_asset = add_input_dataset = add_output_dataset = _drop
    create_asset = create_dataset = add_extra = _drop
    has_collected = False
    collected_assets = _extra = ()  # common-compat patches a collector that lacks these


def get_hook_lineage_collector() -> NoOpCollector:
    return NoOpCollector()


class Stats:
    incr = decr = gauge = timing = staticmethod(_drop)

    @staticmethod
    def timer(*args: Any, **kwargs: Any) -> nullcontext[None]:
        return nullcontext()
