"""Objects that one job leaves for a later one: a sensor's attributes, or a failure's exception.

The later job gets the objects themselves if it runs in the same worker, and otherwise as much of them as
can be pickled.
"""

import pickle
from contextlib import suppress
from itertools import count
from typing import Any

from downwind.runtime.workers.messages import Kept

_MAX_KEPT = 1000


class Keepsakes:
    def __init__(self, worker: str) -> None:
        self._worker = worker
        self._numbers = count()
        self._objects: dict[int, object] = {}

    def keep(self, value: object) -> Kept:
        number = next(self._numbers)
        self._objects[number] = value
        self._objects.pop(number - _MAX_KEPT, None)
        parts = {name: _pickle(part) for name, part in value.items()} if type(value) is dict else None
        return Kept(self._worker, number, _pickle(value if parts is None else parts))

    def recall(self, kept: Kept) -> object:
        if kept.worker == self._worker and kept.number in self._objects:
            return self._objects.pop(kept.number)
        return unpickle(kept)


def unpickle(kept: Kept) -> Any:
    value = None
    with suppress(Exception):
        value = pickle.loads(kept.pickled)
    if type(value) is not dict:
        return value
    parts = {}
    for name, part in value.items():
        with suppress(Exception):
            parts[name] = pickle.loads(part)
    return parts


def _pickle(value: object) -> bytes:
    import cloudpickle

    try:
        if isinstance(value, BaseException):
            from tblib import pickling_support

            pickling_support.install(value)  # for its traceback, its causes and whatever its __init__ takes
        pickled: bytes = cloudpickle.dumps(value)
    except Exception:
        return b""
    return pickled
