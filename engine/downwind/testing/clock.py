"""A Clock that stands still until it is moved."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count


class VirtualAlarm:
    def __init__(self, callback: Callable[[], object]) -> None:
        self.callback: Callable[[], object] | None = callback

    def cancel(self) -> None:
        self.callback = None


class VirtualClock:
    """A clock that moves only when it is told to."""

    def __init__(self, now: float) -> None:
        self._now = now
        self._alarms: list[tuple[float, int, VirtualAlarm]] = []
        self._order = count()

    def now(self) -> float:
        return self._now

    def call_at(self, when: float, callback: Callable[[], object]) -> VirtualAlarm:
        alarm = VirtualAlarm(callback)
        heappush(self._alarms, (when, next(self._order), alarm))
        return alarm

    def next_alarm(self) -> float | None:
        while self._alarms and self._alarms[0][2].callback is None:
            heappop(self._alarms)
        return self._alarms[0][0] if self._alarms else None

    def jump_to(self, when: float) -> None:
        """Set the time, and ring every alarm that is then due."""
        self._now = when
        due = []
        while self._alarms and self._alarms[0][0] <= when:
            due.append(heappop(self._alarms)[2])
        for alarm in due:
            if alarm.callback:
                alarm.callback()
