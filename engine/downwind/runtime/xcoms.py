"""Reads the XComs of runs that are in memory. Only committed values are ever given out.

Short results travel with their instances. The rest are in the store, behind a cache of bounded size.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from downwind.core.errors import TaskError
from downwind.core.plan import RETURN_KEY
from downwind.core.records import IN_XCOMS, Instance, Run
from downwind.runtime.batched import Batched
from downwind.runtime.service import Batch, Service
from downwind.store import codec
from downwind.store.protocol import Query

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

T = TypeVar("T")
Key = tuple[int, str, int, str, int]
"""Run, task, map index, name and try number. The try number keeps what a clear wiped out of sight."""
Pinned = dict[Key, str]
"""Values that were fetched for one job, which the cache may be too small to keep."""

_CACHE_CHARS = 32 * 2**20
_ENTRY_OVERHEAD = 250
_OF_INSTANCE = "WHERE run_key = ? AND task_id = ? AND map_index = ?"


class XComs(Service):
    """Its plain methods are called from tasks' threads as well as from the loop."""

    def __init__(self, leader: "Leader") -> None:
        super().__init__(leader)
        self._cache: OrderedDict[object, tuple[Any, int]] = OrderedDict()
        self._cached_chars = 0
        self._cache_turn = threading.Lock()
        self._lookups = Batched(self._load)

    def committed(self, batch: Batch) -> None:
        for instance, values in batch.changes.xcoms.items():
            for name, value in values.items():
                self._remember(_key(instance, name), value, len(value))

    def pull(self, instance: Instance, name: str, pinned: Pinned | None = None) -> str | None:
        if name == RETURN_KEY:
            result = instance.result
            if instance.batch > self.leader.writer.committed_batch:
                result = self._read_one(
                    f"SELECT result FROM task_instances {_OF_INSTANCE}", _key(instance, "")[:3]
                )
            if result and result != IN_XCOMS:
                return result
        if not instance.details.has_xcoms:
            return None
        key = _key(instance, name)
        value: str | None = (pinned and pinned.get(key)) or self._recall(key)
        if value is None:
            value = self._read_one(f"SELECT value FROM xcoms {_OF_INSTANCE} AND name = ?", key[:4])
            if value and instance.batch <= self.leader.writer.committed_batch:
                self._remember(key, value, len(value))
        return value or None

    def pull_mapped(self, head: Instance, name: str, pinned: Pinned | None) -> list[tuple[int, str]]:
        values = ((member.map_index, self.pull(member, name, pinned)) for member in members_of(head))
        return [(index, value) for index, value in values if value is not None]

    def items(self, source: Instance, pinned: Pinned | None) -> list[str] | list[int]:
        """What a task gives to map over: its result's items, or the indexes of its members' results."""
        run = source.run
        key = (run.info.key, source.node.task_id, source.try_number, run.generation)
        if source.fan:
            return self._memoised(key, lambda: [m.map_index for m in members_of(source) if m.result], 40)
        return self._memoised(key, lambda: self._split(source, pinned), 60)

    def is_slow_to_pull(self, run: Run, inputs: tuple[tuple[str, str], ...]) -> bool:
        by_id, instances = run.graph.by_id, run.instances
        for task_id, _ in inputs:
            if node := by_id.get(task_id):
                head = instances[node.position]
                if head.fan or head.details.has_xcoms:
                    return True
        return False

    async def prefetch(self, instances: list[Instance], name: str, pinned: Pinned) -> None:
        """Fetch what is not in memory, so that pulling it will not block the loop."""
        missing = []
        for instance in instances:
            if instance.details.has_xcoms and (name != RETURN_KEY or instance.result in ("", IN_XCOMS)):
                key = _key(instance, name)
                if (value := self._recall(key)) is not None:
                    pinned[key] = value
                else:
                    missing.append((key, self._lookups.get(key)))
        for key, lookup in missing:
            if (value := await lookup) is not None:
                pinned[key] = value

    async def _load(self, keys: list[Key]) -> Mapping[Key, str]:
        # One query, since each costs a round trip to a database server.
        columns, wanted = "run_key, task_id, map_index, name", ",".join(["(?,?,?,?)"] * len(keys))
        sql = (
            f"SELECT {columns}, value FROM xcoms WHERE ({columns}) IN (SELECT * FROM (VALUES {wanted}) AS v)"
        )
        [rows] = await self.leader.read(Query(sql, [part for key in keys for part in key[:4]]))
        stored = {row[:4]: row[4] for row in rows}
        found = {key: stored[key[:4]] for key in keys if key[:4] in stored}
        for key, value in found.items():
            if self._recall(key) is None:
                self._remember(key, value, len(value))
        return found

    def _split(self, source: Instance, pinned: Pinned | None) -> list[str]:
        result = self.pull(source, RETURN_KEY, pinned)
        if result is None or source.details.size is None:
            raise TaskError(
                f"Task {source.node.task_id!r} no longer has a result to map over. Clear this task too."
            )
        return codec.split(result)

    def _memoised(self, key: object, build: Callable[[], list[T]], chars_each: int) -> list[T]:
        items: list[T] | None = self._recall(key)
        if items is None:
            items = build()
            # Counted as at most a quarter of the cache: were it evicted, every member would split it again.
            self._remember(key, items, min(chars_each * len(items), _CACHE_CHARS // 4))
        return items

    def _read_one(self, sql: str, parameters: tuple[Any, ...]) -> str:
        found = self.leader.store.read_now(Query(sql, parameters))
        return found[0][0] if found else ""

    def _recall(self, key: object) -> Any:
        with self._cache_turn:
            if entry := self._cache.get(key):
                self._cache.move_to_end(key)
                return entry[0]
        return None

    def _remember(self, key: object, value: object, chars: int) -> None:
        with self._cache_turn:
            self._cached_chars += chars + _ENTRY_OVERHEAD - self._cache.pop(key, (None, 0))[1]
            self._cache[key] = (value, chars + _ENTRY_OVERHEAD)
            while self._cached_chars > _CACHE_CHARS:
                self._cached_chars -= self._cache.popitem(last=False)[1][1]


def _key(instance: Instance, name: str) -> Key:
    return instance.run.info.key, instance.node.task_id, instance.map_index, name, instance.try_number


def members_of(head: Instance) -> list[Instance]:
    return head.fan.members[: head.fan.size or 0] if head.fan else []
