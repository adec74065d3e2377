"""Asset events as a task sees them: those that started its run, and those that it will emit."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct, json

from downwind.authoring.dates import from_timestamp
from downwind.core.errors import InvalidInput, suggest
from downwind.schedules.assets import Asset, AssetAlias
from downwind.store import codec

if TYPE_CHECKING:
    from downwind.authoring.context import Context

MAX_PAYLOAD_BYTES = 2**20


class StoredEvent(Struct, array_like=True, gc=False):
    """A row of `asset_events`."""

    event_key: int
    asset: str
    created: float
    payload: str
    idempotency_key: str = ""
    dag_id: str = ""
    run_id: str = ""
    task_id: str = ""
    map_index: int = -1


@dataclass(frozen=True)
class AssetEvent:
    """One change of an asset, as tasks see it."""

    id: int
    asset: Asset
    timestamp: datetime | None
    extra: Any
    """The payload."""
    source_dag_id: str | None
    """None, like the rest of its source, for an event that was posted from outside."""
    source_run_id: str | None
    source_task_id: str | None
    source_map_index: int

    @classmethod
    def of(cls, stored: StoredEvent) -> "AssetEvent":
        source = (stored.dag_id or None, stored.run_id or None, stored.task_id or None, stored.map_index)
        payload = codec.decode(stored.payload or "{}")
        return cls(stored.event_key, Asset(stored.asset), from_timestamp(stored.created), payload, *source)


class TriggeringEvents(dict[str, list[AssetEvent]]):
    """The events that a run consumed, oldest first, by their asset's name. An Asset works as a key too."""

    def __missing__(self, key: object) -> list[AssetEvent]:
        return super().get(asset_name(key), [])

    def __contains__(self, key: object) -> bool:
        return super().__contains__(asset_name(key))

    def get(self, key: Any, default: Any = None) -> Any:
        return super().get(asset_name(key), default)


def triggering_events(context: "Context") -> TriggeringEvents:
    events = TriggeringEvents()
    for stored in json.decode(context.job.events, type=list[StoredEvent]) if context.job.events else ():
        context.decode(stored.payload or "{}")  # so that it is known as text from outside
        events.setdefault(stored.asset, []).append(AssetEvent.of(stored))
    return events


class _Added(NamedTuple):
    asset: Asset
    extra: Any


class OutletEvent:
    def __init__(self, outlet: Asset) -> None:
        self.outlet = outlet
        self.extra: Any = {}
        self.added: list[_Added] = []

    def add(self, asset: Asset, extra: Any = None) -> None:
        if not isinstance(self.outlet, AssetAlias) or not isinstance(asset, Asset):
            raise InvalidInput("add() puts an Asset under an AssetAlias. For a plain outlet, set .extra.")
        self.added.append(_Added(asset, extra))


class OutletEvents:
    """`outlet_events[asset].extra = {...}` sets the payload of the event that the task's success emits."""

    def __init__(self, context: "Context") -> None:
        self._events = {outlet.name: OutletEvent(outlet) for outlet in context.operator.outlets}

    def __getitem__(self, asset: Asset | str) -> OutletEvent:
        name = asset_name(asset)
        if name not in self._events:
            raise InvalidInput(f"{name!r} is not among this task's outlets. {suggest(name, self._events)}")
        return self._events[name]

    def encoded(self) -> tuple[tuple[str, str], ...]:
        events: list[tuple[str, Any]] = []
        for name, event in self._events.items():
            if not isinstance(event.outlet, AssetAlias):
                events.append((name, event.extra))
            events += [(to, extra) for asset, extra in event.added for to in (asset.name, name)]
        return tuple((name, encode_payload(payload)) for name, payload in events)


def encode_payload(payload: object) -> str:
    empty = payload is None or (type(payload) is dict and not payload)
    return "" if empty else codec.encode(payload, "The event's payload", MAX_PAYLOAD_BYTES)


def asset_name(asset: Any) -> Any:
    return asset.name if isinstance(asset, Asset) else asset
