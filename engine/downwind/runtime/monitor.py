"""Turns committed batches into metrics, log events and counts."""

import logging
from collections.abc import Mapping
from math import inf
from typing import TYPE_CHECKING

from msgspec import Struct

from downwind.core.states import FINISHED, RUN_FINISHED, RunState, TaskState
from downwind.runtime.command import Question
from downwind.runtime.service import Batch, Service

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader


class Stats(Struct, frozen=True):
    """How many task instances and runs are in each unfinished state."""

    tasks: dict[TaskState, int]
    runs: dict[RunState, int]


class Monitor(Service):
    def __init__(self, leader: "Leader") -> None:
        super().__init__(leader)
        journal = leader.machine.journal
        self._gathered = self._committed = (journal.task_counts.copy(), journal.run_counts.copy())

    async def start(self) -> None:
        metrics = self.leader.metrics
        metrics.tasks.read = lambda: {state.value: count for state, count in self.stats().tasks.items()}
        metrics.runs.read = lambda: {state.value: count for state, count in self.stats().runs.items()}
        metrics.saturation.read = self._saturation

    async def stop(self) -> None:
        metrics = self.leader.metrics
        metrics.tasks.read = metrics.runs.read = metrics.saturation.read = dict

    def stats(self) -> Stats:
        tasks, runs = self._committed
        return Stats(
            {state: count for state, count in tasks.items() if state not in FINISHED and state != "removed"},
            {state: count for state, count in runs.items() if state not in RUN_FINISHED},
        )

    def gathered(self, batch: Batch) -> None:
        journal = self.leader.machine.journal
        self._gathered = (journal.task_counts.copy(), journal.run_counts.copy())

    def committed(self, batch: Batch) -> None:
        self._committed = self._gathered
        changes, metrics = batch.changes, self.leader.metrics
        if changes.started:
            now = self.leader.clock.now()
            metrics.start_latency.observe([now - instance.ready_at for instance in changes.started])
            metrics.tasks_started.update([i.route.spec.executor for i in changes.started if i.route])
        if finished := [row for row in batch.instance_rows if row[3] in FINISHED]:
            metrics.tasks_finished.update([row[3] for row in finished])
            metrics.task_duration.observe([row[6] - row[5] for row in finished if row[5]])
        for state in batch.run_states:
            if state in RUN_FINISHED:
                metrics.runs_finished[state] += 1
        if changes.failures:
            self._report_failures(batch)
        if self.leader.log.wants(logging.INFO):
            self._log_transitions(batch)

    def _report_failures(self, batch: Batch) -> None:
        log, errors = self.leader.log, self.leader.metrics.errors
        for instance, try_number, failure, final in batch.changes.failures:
            if failure.cause in ("timeout", "interrupted"):
                errors[failure.cause] += 1
            if final or failure.cause != "interrupted":
                errors["task_failure" if final else "retry"] += 1
            level, event = (logging.ERROR, "task_failed") if final else (logging.WARNING, "try_failed")
            log.task_event(level, event, instance, try_number=try_number, error=failure.error)

    def _log_transitions(self, batch: Batch) -> None:
        changes, log = batch.changes, self.leader.log
        if log.wants(logging.DEBUG):
            for instance, row in zip(changes.instances, batch.instance_rows, strict=True):
                log.task_event(logging.DEBUG, "task_state", instance, try_number=row[4], state=row[3])
        for run, state in zip(changes.new_runs + changes.runs, batch.run_states, strict=True):
            level = logging.INFO if state == RunState.FAILED else logging.DEBUG
            log.run_event(level, "run_state", run, state=state)

    def _saturation(self) -> Mapping[str, float]:
        dispatcher = self.leader.machine.dispatcher
        return {
            f"{kind}:{limit.name}": limit.used / limit.capacity if limit.capacity else 1.0
            for kind, limits in (("executor", dispatcher.executors), ("pool", dispatcher.pools))
            for limit in list(limits.values())
            if limit.capacity != inf
        }


class GetStats(Question[Stats]):
    async def apply(self, leader: "Leader") -> Stats:
        return leader.monitor.stats()
