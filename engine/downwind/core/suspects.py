"""Finds the task that keeps killing the process, without blaming those that ran beside it.

A crash counts against every task that was running. After two, a task is a suspect, and suspects
start on probation, the likeliest first: an eighth of them at a time, each until it ends or has survived
a while, and each that passes makes room for two. A crash during probation spares the suspects that have
passed or not yet started, so each one narrows the field. A suspect that is alone in the field gets a
strike, and the last strike fails it.
"""

from downwind.core.journal import Journal
from downwind.core.plan import IN_PROCESS
from downwind.core.records import Instance

_CRASHES_TO_SUSPECT = 2
_SHARE_ON_PROBATION = 8
MAX_STRIKES = 4


def is_suspect(instance: Instance) -> bool:
    return instance.details.crashes >= _CRASHES_TO_SUSPECT


def probation_seconds(instance: Instance) -> float:
    # It doubles, so that it catches up with a task that takes long to bring the process down.
    return 2.0 ** min(instance.details.crashes - _CRASHES_TO_SUSPECT, 16)


def blame(journal: Journal, cut_off: list[Instance]) -> int:
    """Count a crash against the tries that it cut off. Returns how many may now be on probation."""
    running = [instance for instance in cut_off if instance.node.spec.executor in IN_PROCESS]
    field = [instance for instance in running if instance.details.on_probation]
    # The killer may be no suspect yet. Were it spared, one on probation would take all of its strikes.
    newcomers = [instance for instance in running if not is_suspect(instance)] if field else []
    field = field or running
    for instance in field + newcomers:
        journal.amend(instance, crashes=instance.details.crashes + 1, on_probation=False)
    if len(field) == 1 and is_suspect(field[0]):
        journal.amend(field[0], strikes=field[0].details.strikes + 1)
    return max(1, len(field) // _SHARE_ON_PROBATION)
