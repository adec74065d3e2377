"""Operators that reach outside the process."""

from downwind_operators.bash import BashOperator

__all__ = ["BashOperator"]
