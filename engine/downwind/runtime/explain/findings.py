"""The question, and what its answer is made of."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from downwind.runtime.command import StoreQuestion

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

Cause = Literal[
    "upstream",
    "members",
    "tasks",
    "failed",
    "skipped",
    "finished",
    "running",
    "starting",
    "retry",
    "earlier_try",
    "pool",
    "executor",
    "task_limit",
    "run_limit",
    "past_run",
    "paused",
    "missing_code",
    "no_engine",
    "store_failing",
    "waiting",
    "approval",
    "other_dag",
    "not_yet",
    "never",
    "circular",
    "cut_short",
]


class Subject(Struct, frozen=True):
    """A task instance or, without a task id, a run."""

    dag_id: str
    run_id: str
    task_id: str = ""
    map_index: int = -1

    def __str__(self) -> str:
        return self.name_beside(None)

    def name_beside(self, other: "Subject | None") -> str:
        """Without the run, if that is the other's too."""
        run = f"run {self.run_id!r} of DAG {self.dag_id!r}"
        if not self.task_id:
            return run
        task = f"task {self.task_id!r}" + (f"[{self.map_index}]" if self.map_index >= 0 else "")
        return (
            task
            if other and (other.dag_id, other.run_id) == (self.dag_id, self.run_id)
            else f"{task} in {run}"
        )

    def sibling(self, task_id: str, map_index: int = -1) -> "Subject":
        return Subject(self.dag_id, self.run_id, task_id, map_index)

    def command(self, verb: str, *options: str) -> str:
        index = ("--map-index", str(self.map_index)) if self.map_index >= 0 else ()
        return command_line(verb, self.dag_id, *filter(None, [self.task_id]), self.run_id, *index, *options)


class Finding(Struct, frozen=True):
    cause: Cause
    words: str
    """They follow the subject's name."""
    fix: str = ""
    command: str = ""
    behind: Sequence[Subject] = ()
    """What it waits for, or failed because of."""
    one_of: int = 0
    """If any one of several would free it, how many those are. `behind` may list fewer."""


class Step(Struct, frozen=True):
    subject: Subject
    depth: int
    """It is a reason for the last step of a lesser depth."""
    cause: Cause
    text: str
    fix: str
    command: str
    """A command line that carries out the fix, if there is one."""
    is_root: bool
    """Nothing further lies behind it."""


class Explanation(Struct, frozen=True):
    """Printed, it is a short account that ends in what to do."""

    steps: list[Step]

    @property
    def root_causes(self) -> list[Step]:
        return [step for step in self.steps if step.is_root]

    @property
    def is_circular(self) -> bool:
        return any(step.cause == "circular" for step in self.steps)

    def __str__(self) -> str:
        return self.to_text()

    def to_text(self, command_options: str = "") -> str:
        lines = [f"{'  ' * min(step.depth, 10)}{step.text}" for step in self.steps]
        # A root cause's fix comes first, since those above it only get round it.
        ranked = sorted(self.steps, key=lambda step: (step.cause != "circular", not step.is_root))
        fixes = list(dict.fromkeys((step.fix, step.command) for step in ranked if step.fix))
        for fix, command in fixes[:5]:
            lines.append(f"\nFix: {fix}" + (f"\n  {command}{command_options}" if command else ""))
        return "\n".join(lines)


class Explain(StoreQuestion[Explanation]):
    dag_id: str
    run_id: str
    task_id: str | None = None
    """By default, the whole run."""
    map_index: int = -1

    async def apply(self, leader: "Leader") -> Explanation:
        from downwind.runtime.explain.walk import explain  # which imports most of the runtime

        return await explain(leader, Subject(self.dag_id, self.run_id, self.task_id or "", self.map_index))


def command_line(verb: str, *arguments: str) -> str:
    return f"downwind {verb} {shlex.join(arguments)}"


def listed(names: Sequence[object], total: int | None = None) -> str:
    """Such as "a, b, c and 7 more"."""
    shown = list(map(str, names[:3]))
    if more := (len(names) if total is None else total) - len(shown):
        shown.append(f"{more:,} more")
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))
