"""A task's `retry_policy`: whether and when to retry, by what was raised."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from typing import Any, Self

ExceptionKind = type[BaseException] | str
"""A class, or its dotted path."""


class RetryAction(StrEnum):
    RETRY = "retry"
    """Still only as often as the task's `retries` allow."""
    FAIL = "fail"
    DEFAULT = "default"


@dataclass(frozen=True)
class RetryDecision:
    """What a retry policy says of one failure."""

    action: RetryAction = RetryAction.DEFAULT
    retry_delay: timedelta | None = None
    reason: str | None = None

    @classmethod
    def fail(cls, reason: str | None = None) -> Self:
        return cls(RetryAction.FAIL, None, reason)

    @classmethod
    def retry(cls, delay: timedelta | None = None, reason: str | None = None) -> Self:
        return cls(RetryAction.RETRY, delay, reason)

    @classmethod
    def default(cls) -> Self:
        return cls()


class RetryPolicy:
    """Decides whether and when a failed try is retried. Subclass it and write `evaluate`."""

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Any = None
    ) -> RetryDecision:
        raise NotImplementedError(f"{type(self).__name__} needs an evaluate method.")


@dataclass
class RetryRule:
    """What to do about one kind of exception."""

    exception: ExceptionKind | Sequence[ExceptionKind]
    action: RetryAction = RetryAction.RETRY
    retry_delay: timedelta | None = None
    reason: str | None = None
    match_subclasses: bool = True

    def matches(self, exception: BaseException) -> bool:
        wanted = [self.exception] if isinstance(self.exception, type | str) else self.exception
        kinds = type(exception).__mro__ if self.match_subclasses else (type(exception),)
        return any(_loaded(kind) in kinds for kind in wanted)


class ExceptionRetryPolicy(RetryPolicy):
    """A retry policy in which the first rule that matches the exception decides."""

    def __init__(self, rules: Sequence[RetryRule], default: RetryAction = RetryAction.DEFAULT) -> None:
        self.rules, self.default = rules, default

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Any = None
    ) -> RetryDecision:
        rule = next((rule for rule in self.rules if rule.matches(exception)), None)
        return (
            RetryDecision(rule.action, rule.retry_delay, rule.reason) if rule else RetryDecision(self.default)
        )


def _loaded(kind: ExceptionKind) -> Any:
    """A class whose module is not imported cannot have been raised."""
    if not isinstance(kind, str):
        return kind
    module, _, name = kind.rpartition(".")
    return getattr(sys.modules.get(module or "builtins"), name, None)
