"""Run deadlines, and what the callbacks of a missed deadline or SLA are given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, ClassVar, Literal

from downwind.authoring.dates import to_timestamp
from downwind.authoring.options import Duration
from downwind.authoring.signatures import parameters_of
from downwind.core.errors import DagError
from downwind.core.schedule import DeadlineSpec


@dataclass(frozen=True)
class DeadlineReference:
    """The time from which a deadline counts."""

    DAGRUN_QUEUED_AT: ClassVar["DeadlineReference"]
    DAGRUN_LOGICAL_DATE: ClassVar["DeadlineReference"]

    kind: Literal["queued", "logical_date", "epoch"]
    seconds: float = 0.0

    @classmethod
    def FIXED_DATETIME(cls, moment: datetime) -> "DeadlineReference":
        return cls("epoch", to_timestamp(moment, "A deadline's fixed time"))


DeadlineReference.DAGRUN_QUEUED_AT = DeadlineReference("queued")
DeadlineReference.DAGRUN_LOGICAL_DATE = DeadlineReference("logical_date")


class DeadlineAlert:
    """Calls `callback(context)` if a run has not ended `interval` after `reference`. It cancels nothing."""

    def __init__(
        self,
        reference: DeadlineReference,
        interval: Duration,
        callback: Callable[[Any], object] | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(reference, DeadlineReference):
            raise DagError(f"A deadline counts from a DeadlineReference, not from {reference!r:.80}.")
        if isinstance(interval, bool) or not isinstance(interval, timedelta | int | float):
            raise DagError(f"A deadline's interval must be a timedelta or seconds, not {interval!r:.80}.")
        if callback is not None and not callable(callback):
            raise DagError(f"A deadline's callback must be a function or a notifier, not {callback!r:.80}.")
        self.reference, self.callback, self.name = reference, callback, name
        self.interval = interval if isinstance(interval, timedelta) else timedelta(seconds=interval)

    def spec(self, position: int) -> DeadlineSpec:
        seconds = self.reference.seconds + self.interval.total_seconds()
        return DeadlineSpec(self.name or f"deadline {position + 1}", seconds, self.reference.kind)


class SyncCallback:
    """Airflow's wrapper for a deadline's callback: a function or a notifier class, and its arguments."""

    def __init__(
        self, callback_callable: Callable[..., Any], kwargs: Mapping[str, Any] | None = None
    ) -> None:
        if not callable(callback_callable):
            raise DagError(
                f"{type(self).__name__} needs a function or a class, not {callback_callable!r:.80}."
            )
        self.function, self.kwargs = callback_callable, dict(kwargs or {})

    def __call__(self, context: Any) -> Any:
        if isinstance(self.function, type):
            return self.function(**self.kwargs)(context)
        parameters = parameters_of(self.function)
        wants_context = parameters.takes_any or "context" in parameters.names
        return self.function(**self.kwargs, **({"context": context} if wants_context else {}))


class AsyncCallback(SyncCallback):
    """A deadline's callback, with the keywords to call it with."""


@dataclass(frozen=True)
class SlaMiss:
    """A task that was not done within its `sla`."""

    dag_id: str
    run_id: str
    task_id: str
    logical_date: datetime | None
    timestamp: datetime | None
    """When the task should have finished."""

    @property
    def execution_date(self) -> datetime | None:
        return self.logical_date
