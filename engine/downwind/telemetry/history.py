"""The last few minutes of the four signals, for charts and `top` where there is no Prometheus."""

from collections import deque
from datetime import UTC, datetime

from msgspec import Struct

from downwind.telemetry.metrics import Metrics, quantile

SAMPLE_SECONDS = 1.0
_SAMPLES = 900


class Sample(Struct, frozen=True, gc=False):
    """What happened since the sample before."""

    at: datetime
    seconds: float
    latency: dict[str, tuple[float, float]]
    """The median and the 99th percentile, in seconds, of whatever was measured at all."""
    load: dict[str, int]
    """How many starts, ends, waits and polls there were."""
    saturation: dict[str, float]
    """The share in use of the fullest pool, the fullest executor and the backlog of runs."""
    errors: dict[str, int]
    """Those kinds of which there were any."""
    tasks: dict[str, float]
    """Unfinished instances by state."""


class History:
    def __init__(self, metrics: Metrics, now: float) -> None:
        self.samples: deque[Sample] = deque(maxlen=_SAMPLES)
        self._metrics = metrics
        self._at = now
        self._buckets, self._load, self._errors = self._totals()

    def sample(self, now: float) -> None:
        buckets, load, errors = self._totals()
        latency = {}
        for name, counts in buckets.items():
            if counts != self._buckets[name]:
                new = [count - before for count, before in zip(counts, self._buckets[name], strict=True)]
                latency[name] = (quantile(new, 0.5), quantile(new, 0.99))
        saturation: dict[str, float] = {}
        for resource, share in self._metrics.saturation.read().items():
            kind = resource.partition(":")[0]
            saturation[kind] = max(share, saturation.get(kind, 0.0))
        self.samples.append(
            Sample(
                datetime.fromtimestamp(now, UTC),
                now - self._at,
                latency,
                {name: total - self._load[name] for name, total in load.items()},
                saturation,
                {kind: rise for kind, total in errors.items() if (rise := total - self._errors.get(kind, 0))},
                dict(self._metrics.tasks.read()),
            )
        )
        self._at, self._buckets, self._load, self._errors = now, buckets, load, errors

    def _totals(self) -> tuple[dict[str, list[int]], dict[str, int], dict[str, int]]:
        metrics = self._metrics
        histograms = {
            "schedule_delay": metrics.schedule_delay,
            "queue_wait": metrics.queue_wait,
            "task_duration": metrics.task_duration,
            "commit": metrics.commit_duration,
            "loop_delay": metrics.loop_delay,
        }
        counters = {
            "runs_started": metrics.runs_started,
            "runs_finished": metrics.runs_finished,
            "tasks_started": metrics.tasks_started,
            "tasks_finished": metrics.tasks_finished,
            "waits": metrics.waits,
            "polls": metrics.polls,
        }
        return (
            {name: histogram.counts.copy() for name, histogram in histograms.items()},
            {name: counter.total() for name, counter in counters.items()},
            dict(metrics.errors),
        )
