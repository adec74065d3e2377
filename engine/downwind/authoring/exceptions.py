"""Exceptions that tasks raise, with Airflow's names."""

from typing import Any

from msgspec import json

from downwind.core.outcomes import Wait


class AirflowException(Exception):
    """An ordinary failure, which is retried."""


class AirflowSkipException(AirflowException):
    """Ends the task as skipped."""


class AirflowFailException(AirflowException):
    """Fails the task without using its remaining retries."""


class AirflowTaskTimeout(AirflowException):
    """What callbacks are given when a try has run past its `execution_timeout`."""


class AirflowSensorTimeout(AirflowFailException):
    """A sensor has waited for its whole `timeout`. That is final."""


class TaskDeferralError(AirflowException):
    """A trigger cannot be run, or gave no event."""


class TaskDeferralTimeout(AirflowException):
    """What callbacks are given when a trigger has not fired within the timeout of `defer`."""


class Suspend(BaseException):
    """Gives up the task's slot until `wait` ends. Not an Exception, so that `except Exception` lets it by."""

    def __init__(self, wait: Wait, memo: Any = None) -> None:
        json.encode(wait)  # one that cannot be stored must fail here, in its task, and not in the commit
        self.wait = wait
        self.memo = memo
