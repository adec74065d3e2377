"""Follows findings from one subject to the next, down to the root causes, and notices circles."""

from typing import TYPE_CHECKING

from downwind.runtime.explain.evidence import Evidence
from downwind.runtime.explain.findings import Explanation, Finding, Step, Subject
from downwind.runtime.explain.runs import examine_run
from downwind.runtime.explain.tasks import examine_task

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

_MAX_STEPS = 100


async def explain(leader: "Leader", subject: Subject) -> Explanation:
    walk = _Walk(leader)
    await walk.visit(subject)
    if not leader.writer.failure:
        await leader.writer.next_commit()  # some of it was read from memory
    return Explanation(walk.steps)


class _Walk:
    def __init__(self, leader: "Leader") -> None:
        self.steps: list[Step] = []
        self._evidence = Evidence(leader)
        self._mask = leader.logs.mask
        self._path: list[Subject] = []
        self._circles: dict[Subject, list[Subject]] = {}
        self._held_by: dict[Subject, set[Subject]] = {}

    async def visit(self, subject: Subject) -> set[Subject]:
        """Add its steps. Returns those subjects above it that would have to move before it can."""
        path = self._path
        if subject in path:
            self._circles.setdefault(subject, path[path.index(subject) :])
            return {subject}
        if subject in self._held_by:
            return self._held_by[subject].intersection(path)
        if len(self.steps) >= _MAX_STEPS:
            if self.steps[-1].cause != "cut_short":
                fix = "Ask about that one to see further."
                self._add(subject, Finding("cut_short", "is next.", fix, subject.command("tasks explain")))
            return set()
        finding = await (examine_task if subject.task_id else examine_run)(self._evidence, subject)
        self._add(subject, finding)
        path.append(subject)
        holders = [await self.visit(other) for other in finding.behind]
        has_way_out = finding.one_of and (len(holders) < finding.one_of or not all(holders))
        held_by = set() if has_way_out else set[Subject]().union(*holders)
        if subject in held_by:
            self._add_circle(self._circles[subject])
        path.pop()
        self._held_by[subject] = held_by = held_by - {subject}
        return held_by

    def _add(self, subject: Subject, finding: Finding) -> None:
        name = subject.name_beside(self._path[-1] if self._path else None)
        text = self._mask(f"{name[0].upper()}{name[1:]} {finding.words}")
        fix, is_root = self._mask(finding.fix), not finding.behind
        self.steps.append(Step(subject, len(self._path), finding.cause, text, fix, finding.command, is_root))

    def _add_circle(self, circle: list[Subject]) -> None:
        first = circle[0]
        names = ", which waits for ".join(map(str, [*circle[1:], first]))
        text = f"This is a circular wait, which will not end by itself: {first} waits for {names}."
        causes = {step.subject: step.cause for step in self.steps}
        weakest = next((one for one in circle if causes[one] in ("other_dag", "past_run")), circle[-1])
        fix = (
            f"Break the circle, as by marking {weakest} success, and change the DAGs so that it cannot recur."
        )
        command = weakest.command("tasks mark", "--state", "success") if weakest.task_id else ""
        self.steps.append(Step(first, len(self._path), "circular", text, fix, command, is_root=True))
