"""One heap of times. A timer costs a tuple, not a coroutine."""

from heapq import heapify, heappop, heappush
from itertools import count
from typing import Generic, Protocol, TypeVar


class Timed(Protocol):
    due: float
    """When its one timer is set for; 0 if it has none."""


T = TypeVar("T", bound=Timed)


class Timers(Generic[T]):
    __slots__ = ("_heap", "_order", "_stale")

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, T]] = []
        self._order = count()
        self._stale = 0

    def set(self, owner: T, due: float) -> None:
        if owner.due:
            self.cancel(owner)
        owner.due = max(due, 1e-9)
        heappush(self._heap, (owner.due, next(self._order), owner))

    def cancel(self, owner: T) -> None:
        # Entries cannot be taken out of a heap, so they go stale. A week-long timeout would keep its
        # finished run in memory for that week if they were not swept out.
        owner.due = 0.0
        self._stale += 1
        if self._stale > 64 and self._stale * 2 > len(self._heap):
            self._heap = [entry for entry in self._heap if entry[2].due == entry[0]]
            heapify(self._heap)
            self._stale = 0

    def next_due(self) -> float | None:
        heap = self._heap
        while heap and heap[0][2].due != heap[0][0]:
            heappop(heap)
            self._stale -= 1
        return heap[0][0] if heap else None

    def pop_due(self, now: float) -> T | None:
        due = self.next_due()
        if due is None or due > now:
            return None
        owner = heappop(self._heap)[2]
        owner.due = 0.0
        return owner
