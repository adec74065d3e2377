"""Looks on from a thread, and says whose code is blocking the event loop while it still is."""

import asyncio
import logging
import sys
import sysconfig
import threading
import time
import traceback
from collections import deque
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import asdict

from downwind.authoring.execution import run_job
from downwind.authoring.scope import running
from downwind.core.jobs import Job
from downwind.runtime.service import Service

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

_LOOKS_IN_THRESHOLD = 4
_LIBRARIES = (
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    f"{Path(__file__).parents[2]}/",
    "<",
)
_RUN_CALLBACK = asyncio.Handle._run.__code__


class Stall(Struct, frozen=True, omit_defaults=True):
    """One time that the loop was blocked."""

    culprit: Literal["task", "host", "engine"]
    where: str
    """As `file:line in function`: the innermost line that is not in a library, if there is one."""
    seconds: float
    """How long it had lasted when it was seen."""
    dag_id: str = ""
    run_id: str = ""
    task_id: str = ""
    map_index: int = -1


class Watchdog(Service):
    def __init__(self, leader: "Leader") -> None:
        super().__init__(leader)
        self.stalls: deque[Stall] = deque(maxlen=10)

    async def serve(self) -> None:
        threshold = self.leader.options.watchdog_seconds
        if threshold is None:
            return
        done = threading.Event()
        thread = threading.Thread(
            target=self._watch, args=(threshold, done), name="downwind-watchdog", daemon=True
        )
        thread.start()
        try:
            await asyncio.Event().wait()
        finally:
            done.set()
            thread.join()

    def _watch(self, threshold: float, done: threading.Event) -> None:
        launcher, pacer = self.leader.launcher, self.leader.pacer
        seen = reported = None
        last_look = since = time.monotonic()
        while not done.wait(threshold / _LOOKS_IN_THRESHOLD):
            now, due = time.monotonic(), pacer.beat_due
            # A turn of the loop may be long from many short steps, and then none of them is to blame.
            step = (due, id(asyncio.current_task(launcher.loop)))
            if step != seen:
                seen, since = step, last_look  # this thread is late too if the culprit has kept the GIL
            last_look = now
            if min(now - since, now - due) >= threshold and step != reported:
                reported = step
                self._report(now - max(since, due))

    def _report(self, seconds: float) -> None:
        leader = self.leader
        task = asyncio.current_task(leader.launcher.loop)
        frames = _frames_of_step(sys._current_frames()[leader.launcher.loop_thread])
        own = [frame for frame in frames if not frame.f_code.co_filename.startswith(_LIBRARIES)]
        if frames[0].f_globals.get("__name__") in ("selectors", "asyncio.runners", "uvloop"):
            return  # the loop is idle: the whole process was held up
        line = (own or frames)[0]
        where = f"{line.f_code.co_filename}:{line.f_lineno} in {line.f_code.co_name}"
        seconds = round(seconds, 3)
        if job := _job_of(frames):
            stall = Stall("task", where, seconds, job.run.dag_id, job.run.run_id, job.task_id, job.map_index)
        elif task and task.get_name().startswith("downwind"):
            stall = Stall("engine", where, seconds)
        else:
            stall = Stall("host", where, seconds)
        self.stalls.append(stall)
        leader.metrics.errors["loop_blocked"] += 1
        fields = {name: value for name, value in asdict(stall).items() if value not in ("", -1)}
        if job:
            fields["fix"] = "Await instead of blocking, or make the task a plain def, which runs in a thread."
        leader.log.event(logging.WARNING, "loop_blocked", **fields)


def _frames_of_step(innermost: FrameType) -> list[FrameType]:
    """From the innermost frame out to where the loop called it."""
    frames = []
    for frame, _ in traceback.walk_stack(innermost):
        frames.append(frame)
        if frame.f_code is _RUN_CALLBACK or frame.f_globals.get("__name__") == "asyncio.runners":
            break
    return frames


def _job_of(frames: list[FrameType]) -> Job | None:
    for frame in frames:
        if frame.f_code is run_job.__code__:
            job: Job = frame.f_locals["job"]
            return job
        # An asyncio task that a body has started has the body's context, but not its frames.
        if frame.f_code is _RUN_CALLBACK and (context := frame.f_locals["self"]._context.get(running)):
            return context.job  # type: ignore[no-any-return]
    return None
