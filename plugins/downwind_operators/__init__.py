"""Operators that reach outside the process."""

from downwind_operators.bash import BashOperator
from downwind_operators.http import HttpOperator
from downwind_operators.trigger_dag import TriggerDagRunOperator

__all__ = ["BashOperator", "HttpOperator", "TriggerDagRunOperator"]
