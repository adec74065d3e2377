"""The helper modules that native DAG files import from their folder.

A process has one `sys.path` and one `sys.modules`, which folders share with each other and the host.
"""

import os
import sys
import threading
import time
from contextlib import suppress
from importlib import invalidate_caches
from importlib.util import cache_from_source
from types import ModuleType
from typing import ClassVar

from downwind.loading.folder import Stamp, stamp_of


class FolderModules:
    """Puts one folder on the import path, after everything installed, so that it shadows nothing."""

    _lock = threading.RLock()
    _open: ClassVar[list["FolderModules"]] = []
    """Whose modules are in force: the first folder's, where two have a module of the same name."""
    _added: ClassVar[set[str]] = set()

    def __init__(self, import_path: tuple[str, ...]) -> None:
        self._import_path = import_path
        self._modules: dict[str, ModuleType] = {}
        self._stamps: dict[str, Stamp | None] = {}
        self._looked_at: set[str] = set()
        self._last_look_ns = 0

    def activate(self) -> None:
        """Have the imports that follow find this folder's modules rather than another folder's."""
        with self._lock:
            self._adopt_new_modules()
            self._last_look_ns = time.time_ns()
            if self._open[:1] == [self]:
                return
            if self not in self._open:
                self._looked_at = set(sys.modules)  # what the host has imported is not ours to reload
            others = [folder for folder in self._open if folder is not self]
            for other in others:
                other._adopt_new_modules()
                for name, module in other._modules.items():
                    if sys.modules.get(name) is module and self._provides(name.partition(".")[0]):
                        del sys.modules[name]
                        self._looked_at.discard(name)
            sys.modules.update(self._modules)
            self._open[:] = [self, *others]
            self._set_path()

    def note_imports(self) -> None:
        with self._lock:
            self._adopt_new_modules()

    def forget_if_edited(self) -> bool:
        """If any module has changed, forget them all, since they may hold on to parts of each other."""
        with self._lock:
            self._adopt_new_modules()  # tasks import things too
            if all(stamp_of(path) == stamp for path, stamp in self._stamps.items()):
                return False
            self._forget()
            return True

    def close(self) -> None:
        with self._lock:
            if self in self._open:
                self._adopt_new_modules()
                if self._import_path[0] in self._added:  # or it is the host's own, which may be using them
                    self._forget()
                self._open.remove(self)
                self._set_path()

    def _provides(self, name: str) -> bool:
        bases = (os.path.join(folder, name) for folder in self._import_path)
        return any(os.path.isdir(base) or os.path.isfile(f"{base}.py") for base in bases)

    def _adopt_new_modules(self) -> None:
        if self not in self._open:
            return
        since, self._last_look_ns = self._last_look_ns, time.time_ns()
        for name in sys.modules.keys() - self._looked_at:
            self._looked_at.add(name)
            module = sys.modules.get(name)
            spec = getattr(module, "__spec__", None)
            if module is None or spec is None:
                continue
            place = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
            bases = [os.path.join(folder, *name.split(".")) for folder in self._import_path]
            if any(place in (base, f"{base}.py", f"{base}/__init__.py") for base in bases) and not (
                name.startswith("downwind")
            ):
                self._modules[name] = module
                if spec.origin:
                    # An edit since the last look may have come just after the import, so it counts.
                    stamp = stamp_of(place)
                    self._stamps[place] = None if stamp and since < stamp[0] <= self._last_look_ns else stamp

    def _forget(self) -> None:
        for name, module in self._modules.items():
            if sys.modules.get(name) is module:
                del sys.modules[name]
        for path, stamp in self._stamps.items():
            if stamp_of(path) != stamp:
                with suppress(OSError):  # bytecode misses an edit made within a second of the last
                    os.remove(cache_from_source(path))
        self._looked_at -= self._modules.keys()
        self._modules, self._stamps = {}, {}

    @classmethod
    def hosts_path(cls) -> list[str]:
        """The import path without any DAG folder."""
        with cls._lock:
            return [entry for entry in sys.path if entry not in cls._added]

    @classmethod
    def _set_path(cls) -> None:
        hosts = cls.hosts_path()
        ours = dict.fromkeys(e for folder in cls._open for e in folder._import_path if e not in hosts)
        sys.path[:] = [*hosts, *ours]
        cls._added.clear()
        cls._added.update(ours)
        invalidate_caches()
