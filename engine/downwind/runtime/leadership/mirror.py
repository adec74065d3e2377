"""Keeps a follower's metrics equal to the leader's, so that a scrape may land on any worker."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from downwind.runtime.command import Question
from downwind.telemetry.metrics import Gauges, Histogram, Metrics, Totals

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

_INTERVAL_SECONDS = 1.0


class Readings(Struct):
    histograms: dict[str, tuple[list[int], float]] = {}
    totals: dict[str, dict[str, int]] = {}
    gauges: dict[str, dict[str, float]] = {}


class ReadMetrics(Question[Readings]):
    async def apply(self, leader: "Leader") -> Readings:
        readings = Readings()
        for metric in vars(leader.metrics).values():
            if isinstance(metric, Histogram):
                readings.histograms[metric.name] = (metric.counts, metric.total)
            elif isinstance(metric, Totals):
                readings.totals[metric.name] = dict(metric)
            else:
                readings.gauges[metric.name] = dict(metric.read())
        return readings


async def mirror_metrics(call: Callable[[ReadMetrics], Awaitable[Readings]], metrics: Metrics) -> None:
    """An engine that takes over goes on from these numbers, so counters barely notice a failover."""
    while True:
        readings = await call(ReadMetrics())
        for metric in vars(metrics).values():
            if isinstance(metric, Histogram):
                counts, total = readings.histograms.get(metric.name, ([], 0.0))
                if len(counts) == len(metric.counts):  # another version may have other buckets
                    metric.counts, metric.total = counts, total
            elif isinstance(metric, Gauges):
                metric.read = readings.gauges.get(metric.name, {}).copy
            else:
                dict.update(metric, readings.totals.get(metric.name, {}))
        await asyncio.sleep(_INTERVAL_SECONDS)
