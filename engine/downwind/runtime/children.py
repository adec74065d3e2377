"""Child processes that cannot outlive their task, nor the engine, even after `kill -9`."""

import os
import signal
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import Process as ChildProcess

__all__ = ["ChildProcess", "child_process"]

_GRACE_SECONDS = 1.0

# The command's group gets one more member, which waits on a pipe that only the engine can write to.
# However the engine dies, the system closes the pipe, and that member kills the group. The double
# fork keeps it from being a child that the command could `wait` for.
_TETHER = """
exec 9<&0 </dev/null
( (trap '' TERM INT HUP; read _ <&9; kill -KILL 0) >/dev/null 2>&1 & )
exec "$@" 9<&-
"""

tethers: set[int] = set()
"""Descriptors whose closing tells a child that this process has gone."""


@asynccontextmanager
async def child_process(
    command: Sequence[str], *, env: Mapping[str, str] | None = None, **options: Any
) -> AsyncIterator[ChildProcess]:
    """Start a command in a process group of its own. Leaving the block ends the whole group.

    It has no standard input, and its standard error goes with its output unless `stderr` is given.
    """
    child_end, own_end = os.pipe()
    tethers.add(own_end)
    try:
        try:
            process = await anyio.open_process(
                ["/bin/sh", "-c", _TETHER, "downwind", *command],
                **{
                    "stdin": child_end,
                    "stderr": subprocess.STDOUT,
                    "env": env,
                    "start_new_session": True,
                    **options,
                },
            )
        finally:
            os.close(child_end)
        try:
            yield process
        finally:
            await _end_group(process)
    finally:
        tethers.discard(own_end)
        os.close(own_end)


async def _end_group(process: ChildProcess) -> None:
    try:
        if process.returncode is None:
            signal_group(process.pid, signal.SIGTERM)
            with anyio.move_on_after(_GRACE_SECONDS, shield=True):
                await process.wait()
    finally:
        signal_group(process.pid, signal.SIGKILL)
        with anyio.CancelScope(shield=True):
            await process.aclose()


def signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(group, number)


def _forget_in_child() -> None:
    # A forked copy of the engine would hold the pipes open.
    while tethers:
        os.close(tethers.pop())


os.register_at_fork(after_in_child=_forget_in_child)
