"""What becomes of a value on its way through one of Airflow's XComs, which are JSON with a few extras."""

import dataclasses
import io
import json
import sys
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import pendulum

from downwind import UnstorableValue
from downwind.plugin import codec

CLASS, DATA = "__classname__", "__data__"
_AS_THEY_ARE = frozenset({str, int, float, bool, type(None), datetime, date, timedelta, Decimal, UUID})
_MOMENT, _DAY, _FRAME = "pendulum.datetime.DateTime", "pendulum.date.Date", "pandas.core.frame.DataFrame"


def coerced(value: Any, *, json_rules: bool, pickling: bool = False, depth: int = 0) -> Any:
    """With `json_rules`, as in Airflow 2, a tuple inside a list or a dict becomes a list.

    With `pickling`, keys, tuples and bytes stay as they are, as they did when XComs were pickled.
    """
    if type(value) in _AS_THEY_ARE:
        return value
    if depth >= codec.MAX_DEPTH:
        raise UnstorableValue(f"An XCom contains itself or is nested over {depth} deep. Flatten it.")

    def inner(item: Any, json_rules: bool = json_rules) -> Any:
        return coerced(item, json_rules=json_rules, pickling=pickling, depth=depth + 1)

    if isinstance(value, Mapping):
        return {key if pickling else _key(key, json_rules): inner(item) for key, item in value.items()}
    if isinstance(value, list) or (isinstance(value, tuple) and json_rules and depth and not pickling):
        return [inner(item) for item in value]
    for kind in (tuple, set, frozenset):
        if isinstance(value, kind):
            return kind(inner(item, False) for item in value)
    if isinstance(value, bytes | bytearray) and not pickling:
        raise UnstorableValue("An XCom of an Airflow file cannot hold bytes. Decode them, or use base64.")
    return _object(value, lambda item: inner(item, False))


def _key(key: Any, json_rules: bool) -> str:
    if isinstance(key, str):
        return str.__str__(key)
    return json.dumps(key) if json_rules and isinstance(key, int | float | None) else str(key)


def _object(value: Any, inner: Any) -> Any:
    kind = type(value)
    name = f"{kind.__module__}.{kind.__qualname__}"
    if isinstance(value, Enum):
        return inner(value.value)
    if kind.__module__ == "numpy" and not value.shape:
        return inner(value.item())
    for plain in (str, int, float):
        if isinstance(value, plain):
            return plain(value)
    if isinstance(value, datetime):
        moment = datetime.combine(value.date(), value.time(), value.tzinfo).isoformat()
        if isinstance(value, pendulum.DateTime):
            return {CLASS: _MOMENT, DATA: [moment, value.timezone_name]}
        return datetime.fromisoformat(moment)
    if isinstance(value, date):
        return {CLASS: _DAY, DATA: value.isoformat()}
    if isinstance(value, timedelta):
        return timedelta(seconds=value.total_seconds())
    if kind.__name__ == "DataFrame" and kind.__module__.partition(".")[0] == "pandas":
        return {CLASS: _FRAME, DATA: value.to_parquet()}
    if hasattr(kind, "serialize") and hasattr(kind, "deserialize"):
        return {CLASS: name, DATA: inner(value.serialize()), "__version__": getattr(kind, "__version__", 0)}
    if fields := getattr(kind, "__attrs_attrs__", None):
        return {CLASS: name, DATA: {f.alias: inner(getattr(value, f.name)) for f in fields if f.init}}
    if dataclasses.is_dataclass(kind):
        return {CLASS: name, DATA: {f.name: inner(getattr(value, f.name)) for f in _arguments(kind)}}
    return value  # for the engine to store, or to refuse


def _arguments(kind: type) -> list[Any]:
    return [field for field in dataclasses.fields(kind) if field.init]


def revived(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(revived, value))
    if type(value) is not dict:
        return value
    if value.keys() - {"__version__"} != {CLASS, DATA}:
        return {key: revived(item) for key, item in value.items()}
    name, data = value[CLASS], revived(value[DATA])
    if name == _MOMENT:
        moment = pendulum.instance(datetime.fromisoformat(data[0]), tz=None)
        return moment.in_timezone(data[1]) if data[1] and data[1][0] not in "+-" else moment
    if name == _DAY:
        return pendulum.Date.fromisoformat(data)
    if name == _FRAME:
        import pandas  # type: ignore[import-untyped,import-not-found,unused-ignore]

        return pandas.read_parquet(io.BytesIO(data))
    kind = _loaded_class(name)
    return kind.deserialize(data, value["__version__"]) if "__version__" in value else kind(**data)


def _loaded_class(name: str) -> Any:
    """Nothing is imported, and only a class that could have been stored is called."""
    module, _, attribute = str(name).rpartition(".")
    kind = getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
    marks = ("deserialize", "__attrs_attrs__", "__dataclass_fields__")
    if not isinstance(kind, type) or not any(hasattr(kind, mark) for mark in marks):
        raise UnstorableValue(f"An XCom holds a {name}, which this file has not imported. Import it.")
    return kind
