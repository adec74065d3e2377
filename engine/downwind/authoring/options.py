"""The arguments that every task takes, and how they are checked."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from downwind.authoring.dates import to_seconds
from downwind.authoring.retry_policy import RetryPolicy
from downwind.core.errors import DagError, suggest
from downwind.core.plan import DEFAULT_POOL
from downwind.core.states import TriggerRule, WeightRule
from downwind.schedules.assets import Asset

if TYPE_CHECKING:
    from downwind.authoring.dag import DAG
    from downwind.authoring.groups import TaskGroup

Hook = Callable[[Any], object]
Hooks = Hook | Sequence[Hook] | None
Duration = timedelta | float
Check = Callable[[Any], Any]
"""Gives the value in its usual form, or raises a ValueError that says what was expected."""


class TaskOptions(TypedDict, total=False):
    dag: "DAG | None"
    task_group: "TaskGroup | None"
    default_args: Mapping[str, Any] | None
    params: Mapping[str, Any] | None

    trigger_rule: TriggerRule | str
    retries: int | None
    retry_delay: Duration
    retry_exponential_backoff: bool | float
    retry_policy: RetryPolicy | None
    max_retry_delay: Duration | None
    execution_timeout: Duration | None
    on_interrupt: Literal["retry", "fail"]

    start_date: datetime | date | None
    end_date: datetime | date | None
    depends_on_past: bool
    wait_for_downstream: bool
    outlets: Asset | Sequence[Asset] | None
    sla: Duration | None
    email: str | Sequence[str] | None
    email_on_failure: bool
    email_on_retry: bool

    executor: str | None
    executor_config: Mapping[str, Any] | None
    queue: str | None
    pool: str | None
    pool_slots: int
    priority_weight: int
    weight_rule: WeightRule | str
    max_active_tis_per_dag: int | None
    max_active_tis_per_dagrun: int | None

    do_xcom_push: bool
    multiple_outputs: bool | None
    map_index_template: str | None

    on_execute_callback: Hooks
    on_success_callback: Hooks
    on_failure_callback: Hooks
    on_retry_callback: Hooks
    on_skipped_callback: Hooks
    pre_execute: Hook | None
    post_execute: Callable[[Any, Any], object] | None

    owner: str
    task_display_name: str | None
    doc: str | None
    doc_md: str | None


def whole(minimum: int | None = None) -> Check:
    def check(value: Any) -> int:
        if type(value) is not int or (minimum is not None and value < minimum):
            raise ValueError("a whole number" + ("" if minimum is None else f" from {minimum} up"))
        return value

    return check


def optional(check: Check) -> Check:
    return lambda value: None if value is None else check(value)


def of_type(kind: Any, described: str) -> Check:
    def check(value: Any) -> Any:
        if not isinstance(value, kind):
            raise ValueError(described)
        return value

    return check


def one_of(choices: type[StrEnum] | tuple[str, ...]) -> Check:
    by_value = {str(choice): choice for choice in choices}

    def check(value: Any) -> Any:
        if not isinstance(value, str) or value not in by_value:
            raise ValueError(f"one of {', '.join(by_value)}")
        return by_value[value]

    return check


def duration(value: Any) -> timedelta:
    return timedelta(seconds=to_seconds(value))


def moment(value: Any) -> datetime:
    """A date stands for its midnight."""
    if not isinstance(value, date):
        raise ValueError("a datetime, such as datetime(2024, 3, 15)")
    return value if isinstance(value, datetime) else datetime.combine(value, time())


def _outlets(value: Any) -> list[Asset]:
    return list(map(of_type(Asset, "a list of Assets"), as_list(value)))


def _addresses(value: Any) -> Any:
    if not all(isinstance(address, str) for address in as_list(value)):
        raise ValueError("an address or a list of them")
    return value


def hooks(value: Any) -> Any:
    if not all(map(callable, as_list(value))):
        raise ValueError("a function or a list of functions")
    return value


def as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _backoff(value: Any) -> Any:
    if not isinstance(value, int | float) or (value and not value >= 1):
        raise ValueError("True, False or a multiplier from 1 up")
    return value


def _json_object(value: Any) -> Any:
    try:
        return json.loads(json.dumps({**value}, allow_nan=False))
    except (TypeError, ValueError):
        raise ValueError("a dict of JSON values") from None


text = of_type(str, "a string")
flag = of_type(bool, "True or False")

TASK_CHECKS: dict[str, Check] = {
    "trigger_rule": one_of(TriggerRule),
    "retries": lambda value: whole(0)(value or 0),
    "retry_delay": duration,
    "retry_exponential_backoff": _backoff,
    "retry_policy": optional(of_type(RetryPolicy, "a RetryPolicy")),
    "max_retry_delay": optional(duration),
    "execution_timeout": optional(duration),
    "on_interrupt": one_of(("retry", "fail")),
    "start_date": optional(moment),
    "end_date": optional(moment),
    **dict.fromkeys(("depends_on_past", "wait_for_downstream", "email_on_failure", "email_on_retry"), flag),
    "outlets": _outlets,
    "sla": optional(duration),
    "email": _addresses,
    "executor": optional(text),
    "executor_config": optional(_json_object),
    "queue": optional(text),
    "pool": lambda value: text(value or DEFAULT_POOL),
    "pool_slots": whole(1),
    "priority_weight": whole(),
    "weight_rule": one_of(WeightRule),
    "max_active_tis_per_dag": optional(whole(1)),
    "max_active_tis_per_dagrun": optional(whole(1)),
    "do_xcom_push": flag,
    "multiple_outputs": optional(flag),
    **{f"on_{kind}_callback": hooks for kind in ("execute", "success", "failure", "retry", "skipped")},
    "pre_execute": hooks,
    "post_execute": hooks,
    "owner": text,
    **dict.fromkeys(("task_display_name", "doc", "doc_md", "map_index_template"), optional(text)),
}


def checked(
    owner: str, name: str, value: Any, checks: Mapping[str, Check], also_known: Sequence[str] = ()
) -> Any:
    if name not in checks:
        raise DagError(f"{owner} has an unknown argument {name!r}. {suggest(name, [*also_known, *checks])}")
    try:
        return checks[name](value)
    except (ValueError, OverflowError) as expected:
        raise DagError(f"{owner} has {name}={value!r:.80}, but {name} must be {expected}.") from None
