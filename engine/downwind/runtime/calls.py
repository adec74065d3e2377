"""The whole of the API that users call, for an Engine and for the code of its tasks alike."""

from collections.abc import Awaitable
from typing import TypeVar

from downwind.core.jobs import Channel
from downwind.runtime.client import Client
from downwind.runtime.command import Command
from downwind.runtime.observing.feed import FeedCalls
from downwind.runtime.queries.calls import EngineQueries
from downwind.runtime.scheduling.calls import ScheduleCalls
from downwind.runtime.waiting.calls import WaitCalls

R = TypeVar("R")


class Calls(FeedCalls, ScheduleCalls, WaitCalls, Client, EngineQueries):
    """Each feature's methods are in a base class of their own."""


class TaskClient(Calls):
    """What a task gets as `engine`. It works wherever the task runs."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def call(self, command: Command[R]) -> Awaitable[R]:
        return self._channel.call(command)
