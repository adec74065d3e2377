"""Test DAGs on a real engine without waiting: time moves only when the test moves it."""

from downwind.testing.clock import VirtualClock
from downwind.testing.engine import VirtualEngine, run_dag

__all__ = ["VirtualClock", "VirtualEngine", "run_dag"]
