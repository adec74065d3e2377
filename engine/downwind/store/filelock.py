"""An exclusive lock that the system releases when its process dies."""

import fcntl
import os
from pathlib import Path
from weakref import WeakSet


class FileLock:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    def try_acquire(self) -> bool:
        if self._descriptor is not None:
            return True
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._descriptor = descriptor
        _held.add(self)
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


_held: WeakSet[FileLock] = WeakSet()


def _forget_in_child() -> None:
    # A forked child shares the lock, and would keep holding it after its parent had died.
    for lock in _held:
        lock.release()


os.register_at_fork(after_in_child=_forget_in_child)
