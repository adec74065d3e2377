"""What is "current": the DAG and group being written, and the job being run.

Context variables keep threads and tasks that build or run DAGs at the same time apart.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from downwind.authoring.context import Context
    from downwind.authoring.dag import DAG
    from downwind.authoring.groups import TaskGroup

T = TypeVar("T")

open_groups: ContextVar[tuple["TaskGroup", ...]] = ContextVar("downwind_groups", default=())
"""The `with` blocks that are open, innermost last. That of a DAG is its root group."""

declared_dags: ContextVar["list[DAG] | None"] = ContextVar("downwind_dags", default=None)
"""Collects the DAGs that a file declares while it is imported."""

running: ContextVar["Context | None"] = ContextVar("downwind_context", default=None)


def get_current_context() -> "Context":
    """The context of the task that is running."""
    context = running.get()
    if context is None:
        raise RuntimeError("get_current_context() works only while a task runs. Call it inside the task.")
    return context


def is_on_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def settle(value: Any) -> Any:
    """On the loop, leave an awaitable for the caller to await. In blocking code, wait for it here."""
    if not isawaitable(value) or is_on_loop():
        return value
    context = running.get()
    return context.channel.block_on(value) if context else asyncio.run(awaited(value))


def run_through(steps: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine in blocking code, where it waits for everything in place and so never suspends."""
    try:
        steps.send(None)
    except StopIteration as returned:
        result: T = returned.value
        return result
    raise AssertionError("blocking code never suspends")


def then(value: Any, step: Callable[[Any], Any]) -> Any:
    """Pass a value to `step` once it is there, so that one `execute` serves sync and async callables."""
    value = settle(value)
    return _then(value, step) if isawaitable(value) else step(value)


async def _then(value: Awaitable[Any], step: Callable[[Any], Any]) -> Any:
    result = step(await value)
    return await result if isawaitable(result) else result


async def awaited(value: Awaitable[T]) -> T:
    return await value
