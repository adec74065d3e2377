"""Keeps a file that is being imported from ending the process."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

_lock = threading.Lock()
_importers: set[tuple[int, int]] = set()
"""By process and thread, because a child that the file forks must still be able to exit."""
_originals: dict[str, Callable[..., Any]] = {}


@contextmanager
def exits_raising() -> Iterator[None]:
    """In this thread alone, `os._exit` and `os.abort` raise `SystemExit`."""
    importer = os.getpid(), threading.get_ident()
    try:
        with _lock:
            if not _importers:
                for name in ("_exit", "abort"):
                    _originals[name] = getattr(os, name)
                    setattr(os, name, _guarded(_originals[name]))
            _importers.add(importer)
        yield
    finally:
        with _lock:
            _importers.discard(importer)
            if not _importers:
                vars(os).update(_originals)


def _guarded(end_process: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(end_process)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        if (os.getpid(), threading.get_ident()) in _importers:
            raise SystemExit(*args, *kwargs.values())
        return end_process(*args, **kwargs)

    return guarded
