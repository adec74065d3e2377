"""Custom triggers, and the events that they yield."""

import logging
from collections.abc import AsyncIterator, Mapping
from datetime import datetime
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from downwind.authoring.output import task_logger
from downwind.authoring.signatures import keyword_names
from downwind.core.errors import InvalidInput
from downwind.core.states import TaskState

loaded_triggers: WeakValueDictionary[str, type["BaseTrigger"]] = WeakValueDictionary()
"""By their dotted paths."""


class TriggerEvent:
    """What a trigger yields. The task resumes with the payload as its `event`."""

    task_instance_state: ClassVar[TaskState | None] = None

    def __init__(self, payload: Any = None) -> None:
        self.payload = payload

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.payload!r})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)


class TaskEndEvent(TriggerEvent):
    """Ends the task without resuming it."""

    def __init__(self, *, xcoms: Mapping[str, Any] | None = None) -> None:
        super().__init__(self.task_instance_state)
        self.xcoms = xcoms


class TaskSuccessEvent(TaskEndEvent):
    """Yielded by a trigger to end its task in success without resuming it."""

    task_instance_state = TaskState.SUCCESS


class TaskFailedEvent(TaskEndEvent):
    """Yielded by a trigger to fail its task without resuming it."""

    task_instance_state = TaskState.FAILED


class TaskSkippedEvent(TaskEndEvent):
    """Yielded by a trigger to skip its task without resuming it."""

    task_instance_state = TaskState.SKIPPED


class BaseTrigger:
    """What a deferred task waits on. Subclass it and write `run`.

    It is rebuilt from `serialize()`, again after every restart.
    """

    task_instance: Any = None
    trigger_id: int | None = None
    fires_at: datetime | None = None
    """Set by a trigger that only waits for a time. It then costs a timer, and `run` is not called."""
    end_from_trigger = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        loaded_triggers[path_of(cls)] = cls

    def __init__(self, **kwargs: Any) -> None:
        pass

    def serialize(self) -> tuple[str, dict[str, Any]]:
        """Its class's path and its arguments: by default, the attributes that are named like them."""
        names = keyword_names(type(self).__init__)[1:]
        if missing := [name for name in names if not hasattr(self, name)]:
            raise InvalidInput(
                f"{type(self).__name__} does not keep its argument {missing[0]!r} as an attribute of that "
                "name. Do so, or give it a serialize() method."
            )
        return path_of(type(self)), {name: getattr(self, name) for name in names}

    def run(self) -> AsyncIterator[TriggerEvent]:
        """An async generator. Its first event ends the wait."""
        raise NotImplementedError(f"{type(self).__name__} needs an `async def run(self)` that yields.")

    async def cleanup(self) -> None:
        """Called whenever `run` has stopped, for whatever reason, a shutdown included."""

    async def on_kill(self) -> None:
        """Called when the task is cleared, marked or cancelled while it waits. Never for a restart."""

    @property
    def log(self) -> logging.Logger:
        return task_logger


def path_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
