"""Trigger rules.

No rule needs to know how many upstreams are in a state, only whether any is. So a task keeps one
bit for each state it has seen upstream, and a rule is a table from those bits to the next state.
"""

from downwind.core.states import (
    FAILED,
    NONE,
    SCHEDULED,
    SKIPPED,
    SUCCESS,
    UPSTREAM_FAILED,
    TaskState,
    TriggerRule,
)

PENDING = 1
SAW_SUCCESS = 2
SAW_FAILED = 4
SAW_UPSTREAM_FAILED = 8
SAW_SKIPPED = 16
SAW_SETUP_SUCCESS = 32
SAW_SETUP_FAILURE = 64
SAW_SETUP_SKIPPED = 128
RULE_BITS = 255

_SAW_FAILURE = SAW_FAILED | SAW_UPSTREAM_FAILED

STATE_BITS = {
    SUCCESS: SAW_SUCCESS,
    FAILED: SAW_FAILED,
    UPSTREAM_FAILED: SAW_UPSTREAM_FAILED,
    SKIPPED: SAW_SKIPPED,
}
SETUP_BITS = {
    SUCCESS: SAW_SUCCESS | SAW_SETUP_SUCCESS,
    FAILED: SAW_FAILED | SAW_SETUP_FAILURE,
    UPSTREAM_FAILED: SAW_UPSTREAM_FAILED | SAW_SETUP_FAILURE,
    SKIPPED: SAW_SKIPPED | SAW_SETUP_SKIPPED,
}


def _decide(rule: TriggerRule, seen: int) -> TaskState:
    """The state that `rule` leads to: NONE to keep waiting, SCHEDULED to run."""
    pending, success = seen & PENDING, seen & SAW_SUCCESS
    failure, skipped = seen & _SAW_FAILURE, seen & SAW_SKIPPED

    def when_done(state: TaskState) -> TaskState:
        return NONE if pending else state

    match rule:
        case TriggerRule.ALL_SUCCESS:
            return UPSTREAM_FAILED if failure else SKIPPED if skipped else when_done(SCHEDULED)
        case TriggerRule.ALL_FAILED:
            return SKIPPED if success or skipped else when_done(SCHEDULED)
        case TriggerRule.ALL_DONE:
            return when_done(SCHEDULED)
        case TriggerRule.ALL_DONE_MIN_ONE_SUCCESS:
            return SKIPPED if skipped else when_done(SCHEDULED if success else UPSTREAM_FAILED)
        case TriggerRule.ALL_DONE_SETUP_SUCCESS:
            if seen & SAW_SETUP_SUCCESS:
                return when_done(SCHEDULED)
            if seen & SAW_SETUP_FAILURE:
                return when_done(UPSTREAM_FAILED)
            return when_done(SKIPPED if seen & SAW_SETUP_SKIPPED else SCHEDULED)
        case TriggerRule.ALL_SKIPPED:
            return SKIPPED if success or failure else when_done(SCHEDULED)
        case TriggerRule.ONE_SUCCESS:
            return SCHEDULED if success else when_done(UPSTREAM_FAILED if failure else SKIPPED)
        case TriggerRule.ONE_FAILED:
            return SCHEDULED if failure else when_done(SKIPPED)
        case TriggerRule.ONE_DONE:
            return SCHEDULED if success or seen & SAW_FAILED else when_done(SKIPPED)
        case TriggerRule.NONE_FAILED:
            return UPSTREAM_FAILED if failure else when_done(SCHEDULED)
        case TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS:
            return UPSTREAM_FAILED if failure else when_done(SCHEDULED if success else SKIPPED)
        case TriggerRule.NONE_SKIPPED:
            return SKIPPED if skipped else when_done(SCHEDULED)
        case TriggerRule.ALWAYS:
            return SCHEDULED


class _Tables(dict[TriggerRule, tuple[TaskState, ...]]):
    def __missing__(self, rule: TriggerRule) -> tuple[TaskState, ...]:
        # With no bit set there are no upstreams, and a task without any runs whatever its rule.
        self[rule] = (SCHEDULED, *(_decide(rule, seen) for seen in range(1, RULE_BITS + 1)))
        return self[rule]


VERDICTS = _Tables()
