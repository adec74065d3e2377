"""Latency, load, saturation and errors, as a Prometheus collector.

The hot path only adds to plain numbers; prometheus_client is not even imported until a scrape.
No label names a run or a task, so the number of series stays small.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prometheus_client.metrics_core import Metric

_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600)


class Histogram:
    def __init__(self, name: str, help: str) -> None:
        self.name, self.help = name, help
        self.counts = [0] * (len(_BOUNDS) + 1)
        self.total = 0.0

    def observe(self, seconds: Iterable[float]) -> None:
        counts, total = self.counts, 0.0
        for value in seconds:
            counts[bisect_left(_BOUNDS, value)] += 1
            if value > 0:  # the wall clock may have been set back
                total += value
        self.total += total

    def family(self) -> "Metric":
        from prometheus_client.core import HistogramMetricFamily

        buckets = list(zip([*map(str, map(float, _BOUNDS)), "+Inf"], accumulate(self.counts), strict=True))
        return HistogramMetricFamily(self.name, self.help, buckets, self.total)


class Totals(Counter[str]):
    """A counter with one label."""

    def __init__(self, name: str, help: str, label: str, known: Sequence[str] = ()) -> None:
        super().__init__(dict.fromkeys(known, 0))  # a series that starts at 0 has a rate from its first rise
        self.name, self.help, self.label = name, help, label

    def family(self) -> "Metric":
        from prometheus_client.core import CounterMetricFamily

        family = CounterMetricFamily(self.name, self.help, labels=[self.label])
        for value, total in list(self.items()):
            family.add_metric([value], total)
        return family


class Gauges:
    """A gauge with one label, read when it is scraped."""

    def __init__(self, name: str, help: str, label: str) -> None:
        self.name, self.help, self.label = name, help, label
        self.read: Callable[[], Mapping[str, float]] = dict

    def family(self) -> "Metric":
        from prometheus_client.core import GaugeMetricFamily

        family = GaugeMetricFamily(self.name, self.help, labels=[self.label])
        for value, level in self.read().items():
            family.add_metric([value], level)
        return family


class Metrics:
    """Register it in a Prometheus registry, or serve `render()`."""

    def __init__(self) -> None:
        self.start_latency = Histogram(
            "downwind_task_start_latency_seconds", "From a task being ready to its body starting."
        )
        self.task_duration = Histogram(
            "downwind_task_duration_seconds", "From a task's last start to its end."
        )
        self.commit_duration = Histogram("downwind_commit_duration_seconds", "How long a group commit takes.")
        self.tasks_started = Totals("downwind_tasks_started_total", "Bodies started or resumed.", "executor")
        self.tasks_finished = Totals(
            "downwind_tasks_finished_total",
            "Task instances that reached a final state.",
            "state",
            ("success", "failed", "skipped", "upstream_failed"),
        )
        self.runs_finished = Totals(
            "downwind_runs_finished_total", "Runs ended.", "state", ("success", "failed")
        )
        self.tasks = Gauges("downwind_tasks", "Unfinished task instances.", "state")
        self.runs = Gauges("downwind_runs", "Unfinished runs.", "state")
        self.saturation = Gauges(
            "downwind_saturation_ratio", "Share of a resource that is in use.", "resource"
        )
        self.errors = Totals(
            "downwind_errors_total",
            "Things that went wrong.",
            "kind",
            ("task_failure", "retry", "timeout", "interrupted", "callback", "store", "import", "log"),
        )

    def collect(self) -> Iterator["Metric"]:
        return (metric.family() for metric in vars(self).values())

    def render(self) -> str:
        """Prometheus's text format."""
        from prometheus_client import generate_latest

        return generate_latest(self).decode()
