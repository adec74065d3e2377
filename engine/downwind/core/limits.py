"""The things that a ready task may have to queue for."""

from math import inf

from msgspec import Struct

from downwind.core.errors import InvalidInput
from downwind.core.plan import TaskSpec
from downwind.core.records import Instance

Entry = tuple[int, int, int, Instance]
"""A place in a queue: higher priority first, then the older run, then first come."""


class Pool(Struct, frozen=True):
    """At most `slots` in use at once, and at most `rate` starts a second, evenly spaced."""

    slots: int | None = None
    rate: float | None = None
    description: str = ""

    def __post_init__(self) -> None:
        if self.slots is not None and (type(self.slots) is not int or self.slots < 0):
            raise InvalidInput(f"A pool's slots must be a whole number from 0 up, not {self.slots!r}.")
        if self.rate is not None and not (isinstance(self.rate, int | float) and self.rate > 0):
            raise InvalidInput(f"A pool's rate must be above 0 starts a second, not {self.rate!r}.")


class Limit:
    """A counted resource: a pool, an executor, or a cap on a DAG's or a task's active instances."""

    __slots__ = ("capacity", "interval", "name", "next_start", "parked", "through_waits", "trouble", "used")

    def __init__(self, name: str, capacity: float | None = None, *, through_waits: bool = False) -> None:
        self.name = name
        self.capacity = inf if capacity is None else capacity
        self.used = 0
        self.through_waits = through_waits
        """A deferred instance still counts."""
        self.trouble = ""
        """Why an executor takes no tasks for now."""
        self.interval = 0.0
        self.next_start = 0.0
        self.parked: dict[Lane, list[Entry]] = {}
        """Who waits for it. Kept by lane, so that a waiter whose pool is full holds up no other."""


class Lane:
    """The ready queue of one pool on one executor."""

    __slots__ = ("executor", "pool", "ready")

    def __init__(self, pool: Limit, executor: Limit) -> None:
        self.pool = pool
        self.executor = executor
        self.ready: list[Entry] = []


class Route(Struct, gc=False):
    """How the current version of a task gets its slots."""

    spec: TaskSpec
    lane: Lane
    limits: tuple[Limit, ...]
    per_run: tuple[tuple[str, int], ...]
    """Limits that each run has for itself: a task id, or "" for all tasks, and a capacity."""
