"""States and rules, with Airflow's values."""

from enum import StrEnum


class TaskState(StrEnum):
    NONE = "none"
    SCHEDULED = "scheduled"
    RUNNING = "running"
    DEFERRED = "deferred"
    UP_FOR_RETRY = "up_for_retry"
    SUCCESS = "success"
    FAILED = "failed"
    SKIPPED = "skipped"
    UPSTREAM_FAILED = "upstream_failed"
    REMOVED = "removed"


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCESS = "success"
    FAILED = "failed"


class TriggerRule(StrEnum):
    ALL_SUCCESS = "all_success"
    ALL_FAILED = "all_failed"
    ALL_DONE = "all_done"
    ALL_DONE_MIN_ONE_SUCCESS = "all_done_min_one_success"
    ALL_DONE_SETUP_SUCCESS = "all_done_setup_success"
    ALL_SKIPPED = "all_skipped"
    ONE_SUCCESS = "one_success"
    ONE_FAILED = "one_failed"
    ONE_DONE = "one_done"
    NONE_FAILED = "none_failed"
    NONE_FAILED_MIN_ONE_SUCCESS = "none_failed_min_one_success"
    NONE_SKIPPED = "none_skipped"
    ALWAYS = "always"


class WeightRule(StrEnum):
    DOWNSTREAM = "downstream"
    UPSTREAM = "upstream"
    ABSOLUTE = "absolute"


# Reading a member from an enum class is several times slower than reading a global.
NONE = TaskState.NONE
SCHEDULED = TaskState.SCHEDULED
RUNNING = TaskState.RUNNING
DEFERRED = TaskState.DEFERRED
UP_FOR_RETRY = TaskState.UP_FOR_RETRY
SUCCESS = TaskState.SUCCESS
FAILED = TaskState.FAILED
SKIPPED = TaskState.SKIPPED
UPSTREAM_FAILED = TaskState.UPSTREAM_FAILED
REMOVED = TaskState.REMOVED

UNFINISHED = (NONE, SCHEDULED, RUNNING, DEFERRED, UP_FOR_RETRY)
FINISHED = frozenset({SUCCESS, FAILED, SKIPPED, UPSTREAM_FAILED})
FAILURES = frozenset({FAILED, UPSTREAM_FAILED})
RUN_FINISHED = frozenset({RunState.SUCCESS, RunState.FAILED})
