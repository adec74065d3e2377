"""Assets, which Airflow 2 calls datasets, and their events."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import downwind
from downwind import Context
from downwind.plugin import settle
from downwind_airflow import active
from downwind_airflow.served.timezone import coerce_datetime

_EVENTS_READ = 1000
_declared: dict[str, "Asset"] = {}
"""The engine knows an asset by its name alone, and files read the rest from their events."""


class Asset(downwind.Asset):
    def __init__(
        self,
        name: str | None = None,
        uri: str | None = None,
        *,
        group: str = "asset",
        extra: Any = None,
        watchers: Any = (),
        access_control: Any = None,
    ) -> None:
        """There are no teams here, and without them Airflow too passes over `access_control`."""
        if watchers:
            active.note(
                "An asset's watchers are not run. Have a sensor in a @continuous DAG wait, with the asset "
                "as its outlet, or post the events with engine.post_event."
            )
        super().__init__(name and str(name), uri and str(uri), group=group, extra=extra)
        _declared.setdefault(self.name, self)

    @staticmethod
    def ref(*, name: str | None = None, uri: str | None = None) -> "Asset":
        known = (asset for asset in _declared.values() if name == asset.name or uri == asset.uri)
        return next(known, None) or Asset(name or uri)

    def __fspath__(self) -> str:
        return self.uri

    def serialize(self) -> dict[str, Any]:
        return {"name": self.name, "uri": self.uri, "extra": self.extra}

    @staticmethod
    def deserialize(data: dict[str, Any], version: int) -> "Asset":
        return Asset(**data)


class AssetWatcher(NamedTuple):
    name: str
    trigger: Any


class AssetAccessControl(NamedTuple):
    producer_teams: Any = ()
    consumer_teams: Any = ()
    allow_global: bool = True


class Dataset(Asset):
    def __init__(self, uri: str | None = None, extra: Any = None, *, name: str | None = None, **options: Any):
        super().__init__(name, uri, extra=extra, **options)


class DatasetOrTimeSchedule(downwind.AssetOrTimeSchedule):
    def __init__(self, *, timetable: downwind.Timetable, datasets: Any) -> None:
        super().__init__(timetable=timetable, assets=datasets)


@dataclass
class Metadata:
    """What a task yields to give the event of one of its outlets a payload."""

    asset: Any
    extra: Any = None
    alias: Any = None

    def attach(self, outlet_events: Any) -> None:
        if self.alias is None:
            outlet_events[self.asset].extra = self.extra or {}
        else:
            asset = Asset(self.asset) if isinstance(self.asset, str) else self.asset
            outlet_events[self.alias].add(asset, self.extra)


class Event:
    def __init__(self, event: downwind.AssetEvent) -> None:
        vars(self).update(vars(event))
        self.asset = self.dataset = Asset.ref(name=event.asset.name)
        self.uri = self.asset.uri
        self.timestamp = coerce_datetime(event.timestamp)
        self._source = event.source_dag_id, event.source_run_id

    @property
    def source_dag_run(self) -> Any:
        from downwind_airflow.runs import DagRun

        return next(iter(DagRun.find(*self._source)), None) if all(self._source) else None


class _ByAsset(dict[Any, list[Event]]):
    """Airflow 2 lists events by URI and Airflow 3 by asset. Either, or a name, finds them."""

    def __missing__(self, key: Any) -> list[Event]:
        name = key.name if isinstance(key, downwind.Asset) else key
        return next((events for events in self.values() if name in (events[0].asset.name, events[0].uri)), [])

    def __contains__(self, key: Any) -> bool:
        return bool(self[key])

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] or default


def triggering_events(context: Context) -> _ByAsset:
    found = _ByAsset()
    for native in downwind.Context.FIELDS["triggering_asset_events"](context).values():
        events = list(map(Event, native))
        found[events[0].asset if active.reading.version == 3 else events[0].uri] = events
    return found


class InletEvents:
    """`inlet_events[asset]`: that asset's latest events, oldest first."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __getitem__(self, key: Any) -> list[Event]:
        context = self._context
        asset = context["inlets"][key] if isinstance(key, int) else key
        name = asset.name if isinstance(asset, downwind.Asset) else Asset.ref(name=asset, uri=asset).name
        return list(map(Event, settle(context.channel.engine.latest_events(name, _EVENTS_READ))))
