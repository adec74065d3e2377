"""The ways in which a try comes back from an executor. Values in them are encoded."""

from typing import Any, Literal

from msgspec import Struct


class Succeeded(Struct, tag=True, gc=False):
    result: str = ""
    size: int | None = None
    """The result's length, if a task could be mapped over it."""
    skips: tuple[str, ...] = ()
    """The tasks that it rules out, as a branch or a short circuit."""
    events: tuple[tuple[str, str], ...] | None = None
    """The assets and payloads of the events that it emits, if the task chose them."""
    label: str = ""
    """What `map_index_template` calls this instance."""


class Skipped(Struct, tag=True):
    reason: str = ""
    label: str = ""


class Failed(Struct, tag=True):
    error: str
    traceback: str = ""
    final: bool = False
    """No retry follows."""
    cause: Literal["error", "timeout", "interrupted", "stopped"] = "error"
    exception: Any = None
    """The executor's own, never stored: it comes back with the callbacks of this failure."""
    label: str = ""
    retry_delay: float | None = None
    """Instead of the task's own."""


class Wait(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    """What a deferred task waits for. It ends at `until`, or when its watcher says so."""

    until: float | None = None
    watcher: str = ""
    subject: str = ""
    """What the watcher watches, in the watcher's own notation. It is shown to operators."""
    spread: float = 0.0
    """How long after `until` it may end instead, if many waits would end at once."""
    deadline: float | None = None
    on_deadline: Literal["fail", "retry", "skip", "resume"] = "fail"
    method: str = ""
    """The operator's method to resume in. Without one the event is the task's result, and if code is
    needed after all, as at the deadline, `execute` is called again."""
    kwargs: str = ""
    trigger: str = ""
    """The custom trigger that it waits on, serialised."""
    on_kill: bool = False
    """A `kill` callback is owed if the wait is called off."""


class Deferred(Struct, tag=True):
    wait: Wait
    memo: Any = None
    """The executor's own, never stored: it comes back when the try resumes."""


class Wake(Struct, frozen=True, omit_defaults=True, gc=False):
    """Why a wait ended."""

    event: str = ""
    timed_out: bool = False
    resumed: float = 0.0
    """When the check that followed began, if checks are timed."""


Outcome = Succeeded | Skipped | Failed | Deferred
