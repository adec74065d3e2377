"""Operators that reach outside the process."""

from downwind_operators.bash import BashOperator
from downwind_operators.date_branches import (
    BranchDateTimeOperator,
    BranchDayOfWeekOperator,
    LatestOnlyOperator,
)
from downwind_operators.http import HttpOperator
from downwind_operators.notifiers import SmtpNotifier, WebhookNotifier
from downwind_operators.trigger_dag import TriggerDagRunOperator
from downwind_operators.virtualenv import (
    BranchExternalPythonOperator,
    BranchPythonVirtualenvOperator,
    ExternalPythonOperator,
    PythonVirtualenvOperator,
)

__all__ = [
    "BashOperator",
    "BranchDateTimeOperator",
    "BranchDayOfWeekOperator",
    "BranchExternalPythonOperator",
    "BranchPythonVirtualenvOperator",
    "ExternalPythonOperator",
    "HttpOperator",
    "LatestOnlyOperator",
    "PythonVirtualenvOperator",
    "SmtpNotifier",
    "TriggerDagRunOperator",
    "WebhookNotifier",
]
