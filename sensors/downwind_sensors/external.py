"""Dependencies between DAGs."""

from collections.abc import Callable, Collection, Iterable
from datetime import datetime, timedelta
from typing import Any, Literal

from msgspec import json

from downwind import (
    AirflowException,
    AirflowSkipException,
    BaseSensorOperator,
    Context,
    DagError,
    EmptyOperator,
    InvalidInput,
    RunState,
    TaskState,
)
from downwind.plugin import (
    EXTERNAL,
    CheckExternal,
    ExternalTarget,
    JudgeExternal,
    Marked,
    Wait,
    check_name,
    parameters_of,
    suggest,
    then,
    to_timestamp,
)
from downwind_sensors.temporal import parse_moment

_MAX_LISTED = 5000
_STATE_ALIASES = {"queued": "scheduled", "up_for_reschedule": "deferred", "None": "none"}
"""Airflow's task states that go by another name here."""


class ExternalTaskSensor(BaseSensorOperator):
    """Waits for tasks, a group or the whole of another DAG's run. The change itself wakes it.

    Args:
        external_task_id: One task. With none of this and the next two, the run's own state counts.
        allowed_states: It succeeds when all that it watches are in these. By default, success.
        failed_states: It fails as soon as one is in these.
        skipped_states: It is skipped as soon as one is in these.
        execution_delta: Look this long before its own logical date.
        execution_date_fn: Given the logical date, returns the date or dates to look at.
        match: "exact" for the run with that date, "latest" for the latest at or before it, or "interval"
            for every run whose date is inside this run's data interval.
        external_run_id: Instead of any date, the run with this id.
        check_existence: Fail at once if the DAG, the tasks or the group are not defined.
        poll_interval: Makes no difference, as it never polls.
    """

    template_fields: Any = (
        "external_dag_id",
        "external_task_id",
        "external_task_ids",
        "external_task_group_id",
        "external_run_id",
    )
    text_fields = ("external_dag_id", "external_task_group_id", "external_run_id")
    execution_date_fn: Callable[..., Any] | None = None
    longest_pause_in_place = 1.0

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        allowed_states: Iterable[str] | None = None,
        skipped_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        execution_delta: timedelta | None = None,
        execution_date_fn: Callable[..., Any] | None = None,
        match: Literal["exact", "latest", "interval"] = "exact",
        external_run_id: str | None = None,
        check_existence: bool = False,
        poll_interval: float = 2.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if match not in ("exact", "latest", "interval"):
            raise DagError(
                f"Task {self.task_id!r} has match={match!r}. Choose from: exact, latest, interval."
            )
        self._at_most_one(
            external_task_id=external_task_id,
            external_task_ids=external_task_ids,
            external_task_group_id=external_task_group_id,
        )
        shifts = {"execution_delta": execution_delta, "execution_date_fn": execution_date_fn}
        self._at_most_one(**shifts, external_run_id=external_run_id)
        self._at_most_one(match=match != "exact", external_run_id=external_run_id)
        self._at_most_one(match=match == "interval", execution_date_fn=execution_date_fn)
        self.external_dag_id, self.external_run_id = external_dag_id, external_run_id
        self.external_task_id, self.external_task_group_id = external_task_id, external_task_group_id
        self.external_task_ids = [external_task_id] if external_task_id else external_task_ids
        self.execution_delta, self.execution_date_fn, self.match = execution_delta, execution_date_fn, match
        self.check_existence, self.poll_interval = check_existence, poll_interval
        self.allowed_states = self._states(allowed_states or ["success"])
        self.skipped_states = self._states(skipped_states or [])
        self.failed_states = self._states(failed_states or [])
        named = self.allowed_states + self.skipped_states + self.failed_states
        if twice := [state for state in named if named.count(state) > 1]:
            raise DagError(f"Task {self.task_id!r} lists the state {twice[0]} twice. Give it one meaning.")

    def wait_record(self, context: Context) -> Any:
        target = self._target(context)
        wait = Wait(watcher=EXTERNAL, subject=target.as_subject())
        return then(self._check_existence(target, context), lambda _: wait)

    def poke(self, context: Context) -> Any:
        target = self._target(context)
        return then(
            self._check_existence(target, context),
            lambda _: then(
                context.channel.call(JudgeExternal(target)),
                lambda verdict: ExternalTaskSensor.on_watcher_event(self, context, verdict),
            ),
        )

    def on_watcher_event(self, context: Context, event: Any) -> bool:
        met, how = event or (None, "")
        if met == "skipped" or (met == "failed" and self.soft_fail):
            raise AirflowSkipException(how)
        if met == "failed":
            raise AirflowException(how)
        return met == "allowed"

    @property
    def pokes_on_loop(self) -> bool:
        if type(self).poke is ExternalTaskSensor.poke:
            return self.execution_date_fn is None  # the author's function may block
        return super().pokes_on_loop

    def _check_existence(self, target: ExternalTarget, context: Context) -> Any:
        return context.channel.call(CheckExternal(target)) if self.check_existence else None

    def _target(self, context: Context) -> ExternalTarget:
        ids = self.external_task_ids or ()
        task_ids = (ids,) if isinstance(ids, str) else tuple(dict.fromkeys(ids))
        optional = filter(None, [self.external_task_group_id, self.external_run_id])
        for name in (self.external_dag_id, *task_ids, *optional):
            check_name("An external id", name, InvalidInput)
        runs = self._runs(context)
        if max(len(task_ids), len(runs.get("dates", ()))) > _MAX_LISTED:
            raise InvalidInput(
                f'At most {_MAX_LISTED:,} tasks or dates can be listed. Use a group, or match="interval".'
            )
        return ExternalTarget(
            dag_id=self.external_dag_id,
            task_ids=task_ids,
            group_id=self.external_task_group_id or "",
            allowed=tuple(self.allowed_states),
            failed=tuple(self.failed_states),
            skipped=tuple(self.skipped_states),
            **runs,
        )

    def _runs(self, context: Context) -> dict[str, Any]:
        run = context.job.run
        if self.external_run_id is not None:
            check_name("external_run_id", self.external_run_id, InvalidInput)
            return {"run_id": self.external_run_id}
        if self.match == "interval":
            if run.interval is None or run.interval[0] == run.interval[1]:
                raise InvalidInput(
                    'match="interval" needs a run with a data interval, as a scheduled one has.'
                )
            start, end = (self._shifted(context.moment(bound)) for bound in run.interval)
            return {"interval": (start, end)}
        if run.logical_date is None and self.match == "exact" and not self.execution_date_fn:
            raise InvalidInput(
                "This run has no logical date to find the other DAG's run by. Trigger it with one, or give "
                'the sensor match="latest" or external_run_id.'
            )
        date = context.moment(run.run_after if run.logical_date is None else run.logical_date)
        dates = self._chosen_dates(date, context) if self.execution_date_fn else [self._shifted(date)]
        return {"latest_by": max(dates)} if self.match == "latest" else {"dates": tuple(sorted(set(dates)))}

    def _shifted(self, date: Any) -> float:
        return to_timestamp(date - self.execution_delta if self.execution_delta else date, "The date")

    def _chosen_dates(self, date: datetime | None, context: Context) -> list[float]:
        assert self.execution_date_fn is not None
        parameters = parameters_of(self.execution_date_fn)
        given = {"context": context} if parameters.takes_any or "context" in parameters.names[1:] else {}
        chosen = self.execution_date_fn(date, **parameters.add_context(context, 1, given))
        dates = list(chosen) if isinstance(chosen, list | tuple | set) and chosen else [chosen]
        return [to_timestamp(date, "What execution_date_fn returns") for date in dates]

    def _states(self, states: Iterable[str]) -> list[str]:
        of_tasks = bool(self.external_task_ids or self.external_task_group_id)
        known = [str(state) for state in (TaskState if of_tasks else RunState)]
        named = [states] if isinstance(states, str) else [str(getattr(s, "value", s)) for s in states]
        named = list(dict.fromkeys(_STATE_ALIASES.get(name, name) if of_tasks else name for name in named))
        for name in set(named) - set(known):
            kind = "task" if of_tasks else "run"
            raise DagError(
                f"Task {self.task_id!r} lists {name!r}, which is no {kind} state. {suggest(name, known)}"
            )
        return named

    def _at_most_one(self, **arguments: object) -> None:
        if len(given := [name for name, value in arguments.items() if value]) > 1:
            raise DagError(f"Task {self.task_id!r} has both {given[0]} and {given[1]}. Choose one.")


class ExternalTaskMarker(EmptyOperator):
    """Does nothing when it runs. Clearing it clears a task of another DAG, with what follows that.

    Args:
        logical_date: The other run's, if it is not the same as this one's. It may be a template.
        recursion_depth: How many markers in a row a clear may pass through.
    """

    template_fields: Any = ("external_dag_id", "external_task_id", "logical_date")
    is_marker = True

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str,
        logical_date: datetime | str | None = None,
        execution_date: datetime | str | None = None,
        recursion_depth: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if type(recursion_depth) is not int or recursion_depth < 1:
            raise DagError(
                f"Task {self.task_id!r} needs a recursion_depth from 1 up, not {recursion_depth!r}."
            )
        self.external_dag_id, self.external_task_id = external_dag_id, external_task_id
        self.logical_date, self.recursion_depth = logical_date or execution_date, recursion_depth

    def marked_task(self, context: Context, _: str) -> str:
        date = parse_moment(self.logical_date or context.get("logical_date"), "The marker's logical date")
        check_name("external_dag_id", self.external_dag_id, InvalidInput)
        return json.encode(
            Marked(self.external_dag_id, self.external_task_id, date, self.recursion_depth)
        ).decode()
