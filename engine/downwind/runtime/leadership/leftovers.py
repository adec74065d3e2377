"""Holds back a task while its last try lives on from an earlier leader: a stuck thread or a dying child."""

import asyncio
import logging
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING

from downwind.core.plan import IN_PROCESS
from downwind.core.records import Instance, Run
from downwind.runtime.children import WORKERS, leading_folders
from downwind.runtime.leadership import marks
from downwind.runtime.leadership.marks import Mark
from downwind.runtime.service import Service

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

_FIRST_LOOK_SECONDS = 0.005
_LAST_LOOK_SECONDS = 0.2


class Leftovers(Service):
    def __init__(self, leader: "Leader") -> None:
        super().__init__(leader)
        self._folder = leader.store.local_folder
        self._found: dict[Path, list[Instance]] = {}
        """The marks of earlier leaders, with the instances that wait for each."""

    async def start(self) -> None:
        self._found = {path: [] for path in self._folder.glob("*.mark") if marks.is_held(path)}
        leading_folders.add(self._folder)

    async def stop(self) -> None:
        leading_folders.discard(self._folder)

    def mark(self, instance: Instance) -> Mark:
        run_key = instance.run.info.key
        return Mark(self._folder, f"{run_key}_{instance.map_index}_{_digest(instance.node.task_id)}")

    def hold(self, run: Run) -> None:
        """Call it for each run that is brought back from the store."""
        for path, held in self._found.items():
            for instance in _suspected(run, path.name.partition(".")[0]):
                instance.holds += 1
                held.append(instance)

    def holds_back(self, instance: Instance) -> bool:
        return any(instance in held for held in self._found.values())

    async def serve(self) -> None:
        leader, delay = self.leader, _FIRST_LOOK_SECONDS
        while self._found:
            await asyncio.sleep(delay)
            for path in [path for path in self._found if not marks.is_held(path)]:
                for instance in self._found.pop(path):
                    instance.holds -= 1
                    leader.machine.dispatcher.enqueue(instance)
                leader.writer.nudge()
            if delay < _LAST_LOOK_SECONDS <= 2 * delay:
                for instance in (instance for held in self._found.values() for instance in held):
                    leader.log.task_event(logging.WARNING, "earlier_try_still_running", instance)
            delay = min(2 * delay, _LAST_LOOK_SECONDS)


def _suspected(run: Run, subject: str) -> list[Instance]:
    if subject == WORKERS:  # which of these a worker was running is not known
        return [i for i in run.every_instance() if i.try_number and i.node.spec.executor not in IN_PROCESS]
    run_key, map_index, digest = subject.split("_")
    if int(run_key) != run.info.key:
        return []
    found = (
        run.instance(task_id, int(map_index)) for task_id in run.graph.task_ids if _digest(task_id) == digest
    )
    return [instance for instance in found if instance]


def _digest(task_id: str) -> str:
    """A task id may be too long for a file name."""
    return blake2b(task_id.encode(), digest_size=8).hexdigest()
