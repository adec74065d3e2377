"""What a host's health and readiness endpoints need to know."""

import asyncio
import os
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct, to_builtins

from downwind.core.errors import DownwindError
from downwind.runtime.command import Question
from downwind.runtime.observing.watchdog import Stall

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader
    from downwind.runtime.leadership.seat import Seat


class Health(Struct, frozen=True, kw_only=True):
    """Whether an engine is alive and ready, and if not, why."""

    live: bool = True
    """If not, this engine has stopped or broken, and only a restart will help."""
    ready: bool = False
    """Whether a trigger would be accepted now."""
    role: Literal["leader", "follower", "stopped"] = "follower"
    problems: tuple[str, ...] = ()
    """Why it is not ready."""
    leader_pid: int | None = None
    backlog: int = 0
    loop_delay_seconds: float = 0.0
    stalls: tuple[Stall, ...] = ()
    """The last few times that the leader's loop was blocked."""

    def to_json(self) -> dict[str, Any]:
        plain: dict[str, Any] = to_builtins(self)
        return plain


class GetHealth(Question[Health]):
    asker: Literal["leader", "follower"]

    async def apply(self, leader: "Leader") -> Health:
        problems = []
        if leader.writer.failure:
            problems.append(str(leader.writer.failure))
        if leader.backlog.is_full():
            problems.append(leader.backlog.why_full())
        return Health(
            ready=not problems,
            role=self.asker,
            problems=tuple(problems),
            leader_pid=os.getpid(),
            backlog=leader.backlog.size,
            loop_delay_seconds=leader.pacer.loop_delay,
            stalls=tuple(leader.watchdog.stalls),
        )


async def health_of(seat: "Seat | None", timeout_seconds: float) -> Health:
    if seat is None or seat.stopped:
        why = str(seat.stopped) if seat else "The engine is not running."
        return Health(live=False, role="stopped", problems=(why,))
    role: Literal["leader", "follower"] = "leader" if seat.leader else "follower"
    if seat.is_stopping:
        return Health(role=role, problems=("The engine is shutting down.",))
    try:
        async with asyncio.timeout(timeout_seconds):
            return await seat.call(GetHealth(role))
    except TimeoutError:
        return Health(role=role, problems=(f"No leader answered within {timeout_seconds:g} s.",))
    except DownwindError as error:
        return Health(role=role, problems=(str(error),))
