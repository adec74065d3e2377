"""Assets: things that tasks update, and that DAGs can be scheduled on."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from downwind.core.errors import DagError
from downwind.core.names import check_name
from downwind.core.schedule import AssetCondition
from downwind.schedules.base import DagRunInfo, DataInterval, TimeRestriction, Timetable

MAX_DEPTH = 50


class BaseAsset:
    """An asset, or a condition on several. Combine them with `&` and `|`."""

    condition: AssetCondition
    depth = 0

    def __and__(self, other: "BaseAsset") -> "AssetAll":
        return AssetAll(self, other)

    def __or__(self, other: "BaseAsset") -> "AssetAny":
        return AssetAny(self, other)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseAsset) and self.condition == other.condition

    def __hash__(self) -> int:
        return hash(self.condition)


class Asset(BaseAsset):
    """Something that tasks update and that DAGs can be scheduled on.

    It is known by its name, which is its URI if it has no other. The rest only describes it.
    """

    def __init__(
        self,
        name: str | None = None,
        uri: str | None = None,
        *,
        group: str = "asset",
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        check_name("An asset's name", name or uri, DagError)
        self.name, self.uri = str(name or uri), str(uri or name)
        self.group, self.extra = group, dict(extra or {})
        self.condition = AssetCondition("asset", self.name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


class AssetAlias(Asset):
    """An outlet whose assets the task chooses as it runs, with `outlet_events[alias].add(asset)`."""

    def __init__(self, name: str, *, group: str = "asset") -> None:
        super().__init__(name, group=group)


class _Combination(BaseAsset):
    def _combine(self, kind: Any, parts: Iterable[BaseAsset]) -> None:
        conditions: list[AssetCondition] = []
        for part in parts:
            if not isinstance(part, BaseAsset):
                raise DagError(f"A schedule of assets cannot have {part!r:.80} in it. Write Asset('name').")
            alike = part.condition.kind == kind
            conditions += part.condition.parts if alike else [part.condition]
            self.depth = max(self.depth, part.depth + (not alike))
        if not conditions or self.depth > MAX_DEPTH:
            raise DagError(f"A condition needs at least one asset, and may nest {MAX_DEPTH} levels deep.")
        self.condition = AssetCondition(kind, parts=tuple(conditions))


class AssetAll(_Combination):
    """Met once each of its parts has an event: `a & b`."""

    def __init__(self, *parts: BaseAsset) -> None:
        self._combine("all", parts)


class AssetAny(_Combination):
    """Met once any of its parts has an event: `a | b`."""

    def __init__(self, *parts: BaseAsset) -> None:
        self._combine("any", parts)


class AssetOrTimeSchedule(Timetable):
    """Runs on a timetable, and also whenever the assets' condition is met."""

    def __init__(self, *, timetable: Timetable, assets: BaseAsset | Iterable[BaseAsset]) -> None:
        if not isinstance(timetable, Timetable) or isinstance(timetable, AssetOrTimeSchedule):
            raise DagError(
                f"AssetOrTimeSchedule needs a timetable such as CronTriggerTimetable('0 6 * * *'), "
                f"not {timetable!r:.80}."
            )
        self.timetable = timetable
        self.assets = assets if isinstance(assets, BaseAsset) else AssetAll(*assets)

    def validate(self) -> None:
        self.timetable.validate()

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = last_automated_data_interval
        return self.timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)

    def infer_manual_data_interval(self, *, run_after: datetime) -> DataInterval:
        return self.timetable.infer_manual_data_interval(run_after=run_after)


def describe_condition(condition: AssetCondition) -> str:
    if condition.kind == "asset":
        return condition.asset
    parts = [
        f"({describe_condition(p)})" if len(p.parts) > 1 else describe_condition(p) for p in condition.parts
    ]
    return (" and " if condition.kind == "all" else " or ").join(parts)
