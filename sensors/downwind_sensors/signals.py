"""Sensors that something outside wakes: a signal, or a person's approval."""

from typing import Any

from downwind import (
    AirflowFailException,
    BaseSensorOperator,
    Context,
    InvalidInput,
    PokeReturnValue,
)
from downwind.plugin import APPROVAL, SIGNAL, GetSignal, Wait, check_key, codec

_MAX_PROMPT_CHARS = 2000


class SignalSensor(BaseSensorOperator):
    """Waits for `engine.signal(key, payload)`, which may have come already. Its result is the payload."""

    template_fields: Any = ("key",)
    text_fields = ("key",)
    longest_pause_in_place = 0.25

    def __init__(self, *, key: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.key = key

    def wait_record(self, context: Context) -> Wait:
        check_key(self.key)
        return Wait(watcher=SIGNAL, subject=self.key)

    async def poke(self, context: Context) -> PokeReturnValue:
        payload = await context.channel.call(GetSignal(self.key))
        return PokeReturnValue(payload is not None, payload and context.decode(payload))


class ApprovalSensor(BaseSensorOperator):
    """Waits for `run.approve(task_id, by=...)` or `run.reject(...)`. A clear asks again.

    The answer is its result, and the XCom `approval` too: a dict of `approved`, `by`, `comment` and `at`.
    A rejection fails the task without retries, or with `soft_fail` skips it.
    """

    template_fields: Any = ("prompt",)
    looks_once_more = False

    def __init__(self, *, prompt: str = "", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.prompt = prompt

    def wait_record(self, context: Context) -> Wait:
        if len(prompt := str(self.prompt)) > _MAX_PROMPT_CHARS:
            raise InvalidInput(
                f"The prompt has {len(prompt):,} characters; the limit is {_MAX_PROMPT_CHARS:,}."
            )
        return Wait(watcher=APPROVAL, subject=codec.storable_text(prompt))

    async def poke(self, context: Context) -> bool:
        if context.channel.now() >= context.job.first_started + self.timeout:
            return False
        raise AirflowFailException(
            "An approval can be answered only while its task is deferred, which this one cannot be. "
            "Leave poke alone, and end execute with `return super().execute(context)`. "
            "Code that needs the answer goes in post_execute or the next task."
        )

    def on_watcher_event(self, context: Context, event: Any) -> PokeReturnValue:
        context["ti"].xcom_push("approval", event)
        if not event["approved"]:
            raise AirflowFailException(f"Rejected by {event['by']}. {event['comment']}".strip())
        return PokeReturnValue(True, event)
