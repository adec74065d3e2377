"""Sends what a task logs and prints to its own try's log, by the context variable of the running job."""

import io
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from downwind.authoring.scope import running
from downwind.telemetry.masking import Secrets, secrets_in

declared_secrets = Secrets()
"""Those that were masked outside any task, as while a DAG file was imported."""


def mask_secret(secret: object) -> None:
    """Have a string, or every string in a collection, shown as `***` in logs and errors.

    Inside a task this holds for the rest of the try's body. Anywhere else, it holds for every task.
    """
    context = running.get()
    for text in secrets_in(secret):
        (context.channel.mask_secret if context else declared_secrets.add)(text)


class TaskLogHandler(logging.Handler):
    """Writes the records that are made inside a task to that try's log, and passes over all others."""

    def handle(self, record: logging.LogRecord) -> bool:
        context = running.get()
        if context is None or hasattr(record, "in_task_log") or not self.filter(record):
            return False
        record.in_task_log = True  # it may pass several of these handlers on its way to the root
        try:
            context.channel.log(f"{record.levelname} {self.format(record)}\n")
        except Exception:
            self.handleError(record)
        return True


class _OwnHandler(TaskLogHandler):
    def handle(self, record: logging.LogRecord) -> bool:
        if running.get() is None and logging.root.isEnabledFor(record.levelno):
            logging.root.handle(record)
        return super().handle(record)


class _OnlyHandler(TaskLogHandler):
    """For a root logger that had no handler, and so printed its warnings by itself."""

    def handle(self, record: logging.LogRecord) -> bool:
        fallback = logging.lastResort
        alone = running.get() is None and logging.root.handlers == [self]
        if alone and fallback and record.levelno >= fallback.level:
            fallback.handle(record)
        return super().handle(record)


task_logger = logging.getLogger("downwind.task")
"""An operator's `log`. It does not propagate, because the host's handlers would not mask it."""
task_logger.setLevel(logging.INFO)
task_logger.addHandler(_OwnHandler())
task_logger.propagate = False


@contextmanager
def capture_logging() -> Iterator[None]:
    """Give tasks' logs the records of every logger: from INFO up, unless logging has been set up."""
    root, level = logging.root, logging.root.level
    is_set_up = bool(root.handlers)
    handler = TaskLogHandler() if is_set_up else _OnlyHandler()
    root.addHandler(handler)
    if not is_set_up:
        root.setLevel(min(level, logging.INFO))
    try:
        yield
    finally:
        root.removeHandler(handler)
        if not is_set_up:
            root.setLevel(level)


@contextmanager
def capture_printing() -> Iterator[None]:
    """Give tasks' logs what they write to `sys.stdout` and `sys.stderr`, as structlog does by default."""
    streams = {name: _Stream(getattr(sys, name)) for name in ("stdout", "stderr")}
    vars(sys).update(streams)
    try:
        yield
    finally:
        for name, stream in streams.items():
            # Engines need not stop in the order in which they started.
            holder: Any = sys
            while isinstance(inner := getattr(holder, name), _Stream) and inner is not stream:
                holder, name = inner, "wrapped"
            if inner is stream:
                setattr(holder, name, stream.wrapped)


class _Stream:
    def __init__(self, wrapped: Any) -> None:
        self.wrapped = wrapped

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped, name)

    @property
    def buffer(self) -> Any:
        return _Bytes(self) if running.get() else self.wrapped.buffer

    def write(self, text: str) -> int:
        context = running.get()
        if context is None or not isinstance(text, str):
            written: int = self.wrapped.write(text)
            return written
        context.channel.log(text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def isatty(self) -> bool:
        return running.get() is None and self.wrapped.isatty()


class _Bytes(io.RawIOBase):
    def __init__(self, stream: _Stream) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._stream.write(bytes(data).decode(errors="backslashreplace"))
        return len(data)
