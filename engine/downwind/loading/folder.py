"""Finds the DAG files in a folder, and notices what has changed there."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from zlib import crc32

from downwind.core.errors import InvalidInput
from downwind.loading.ignore import IGNORE_FILE, Rule, Syntax, is_ignored, parse_rules
from downwind.loading.protocol import AirflowVersion
from downwind.loading.source import DagFile

Stamp = tuple[int, int, int]
"""Changes whenever a file does."""

_NOT_CODE = {"__pycache__", ".git", ".hg", ".svn", ".ipynb_checkpoints"}
_SYNTAX = "AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX"
_SAFE_MODE = "AIRFLOW__CORE__DAG_DISCOVERY_SAFE_MODE"
_TIMEOUT = "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT"


@dataclass(frozen=True)
class DagFolder:
    """A folder of DAG files, or one file, for `Engine(dags=...)` when a plain path's defaults will not do.

    Args:
        safe_mode: Import only files that mention `downwind` or `airflow`, and `dag` or `asset`.
        ignore_syntax: That of `.airflowignore`. By default `regexp` for Airflow 2, and otherwise `glob`.
        import_timeout: How many seconds a file may take to import. By default 30.
        reload: Pick up edits by itself. Otherwise only `engine.reload()` does.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    safe_mode: bool | None = None
    ignore_syntax: Syntax | None = None
    import_timeout: float | None = None
    reload: bool = True


class Scanner:
    """A DagFolder with its defaults filled in, from Airflow's environment variables where those are set."""

    def __init__(self, folder: DagFolder, ordinal: int, airflow_version: AirflowVersion | None) -> None:
        path = Path(place_of(folder))
        is_file = not path.is_dir() if path.exists() else path.suffix == ".py"
        self.only_file = str(path) if is_file else None
        self.root = path.parent if self.only_file else path
        self.reload = folder.reload
        self.import_path = (str(self.root), *_plugin_folders(self.root))
        self._ordinal = ordinal
        self._syntax = _ignore_syntax(folder, airflow_version)
        self._timeout = _import_timeout(folder)
        off = os.environ.get(_SAFE_MODE, "").lower() in ("false", "f", "0")
        self._safe_mode = not self.only_file and (not off if folder.safe_mode is None else folder.safe_mode)

    def scan(self) -> dict[str, Stamp | None]:
        """The Python files that are not ignored. It blocks."""
        if self.only_file:
            return {self.only_file: stamp} if (stamp := stamp_of(self.only_file)) else {}
        return {path: stamp_of(path) for path in self._walk(str(self.root), "", (), set())}

    def might_have_dags(self, code: bytes) -> bool:
        if not self._safe_mode:
            return True
        code = code.lower()
        return (b"downwind" in code or b"airflow" in code) and (b"dag" in code or b"asset" in code)

    def describe(self, path: str) -> DagFile:
        name = path.removeprefix(str(self.root)).lstrip("/")
        # Stored values name their classes by module, so this must not change when the folder is moved.
        unique = crc32(os.fsencode(f"{self._ordinal}/{name}"))
        module = f"dagfile_{re.sub(r'[^a-zA-Z0-9]', '_', Path(name).stem)}_{unique:08x}"
        return DagFile(path, name, module, self.import_path, self._timeout)

    def _walk(self, directory: str, prefix: str, rules: tuple[Rule, ...], seen: set[str]) -> Iterator[str]:
        real = os.path.realpath(directory)
        if real in seen:  # by way of a symbolic link
            return
        seen.add(real)
        entries: dict[str, os.DirEntry[str]] = {}
        with suppress(OSError), os.scandir(directory) as listing:
            entries = {entry.name: entry for entry in listing}
        if prefix and "pyvenv.cfg" in entries:
            return
        if IGNORE_FILE in entries:
            with suppress(OSError):
                text = Path(directory, IGNORE_FILE).read_text("utf-8-sig", "replace")
                rules += parse_rules(text, self._syntax, prefix)
        for name, entry in sorted(entries.items()):
            if name in _NOT_CODE or name.startswith(".."):  # Kubernetes mounts a copy of each file in those
                continue
            if name.endswith(".py") and os.path.isfile(entry):
                if not is_ignored(prefix + name, False, rules):
                    yield entry.path
            elif os.path.isdir(entry) and not is_ignored(prefix + name, True, rules):
                yield from self._walk(entry.path, f"{prefix}{name}/", rules, seen)


def place_of(folder: DagFolder) -> str:
    return os.path.abspath(os.path.expanduser(folder.path))


def stamp_of(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size, status.st_ino


def _plugin_folders(root: Path) -> list[str]:
    """`plugins/` in the DAG folder, beside it, or where Airflow's settings put it."""
    folders = [root / "plugins"]
    beside = root.parent / "plugins"
    # In a shared directory such as /tmp, a neighbour of that name could be anyone's.
    if beside.is_dir() and beside.stat().st_uid == root.stat().st_uid:
        folders.append(beside)
    if configured := os.environ.get("AIRFLOW__CORE__PLUGINS_FOLDER"):
        folders.append(Path(configured))
    elif home := os.environ.get("AIRFLOW_HOME"):
        folders.append(Path(home, "plugins"))
    return list(dict.fromkeys(os.path.abspath(folder.expanduser()) for folder in folders if folder != root))


def _ignore_syntax(folder: DagFolder, airflow_version: AirflowVersion | None) -> Syntax:
    syntax = folder.ignore_syntax or os.environ.get(_SYNTAX) or ("regexp" if airflow_version == 2 else "glob")
    if syntax not in ("glob", "regexp"):
        raise InvalidInput(f"ignore_syntax, or {_SYNTAX}, must be glob or regexp, not {syntax!r}.")
    return "glob" if syntax == "glob" else "regexp"


def _import_timeout(folder: DagFolder) -> float:
    given = os.environ.get(_TIMEOUT, 30) if folder.import_timeout is None else folder.import_timeout
    with suppress(TypeError, ValueError):
        if float(given) > 0:
            return float(given)
    raise InvalidInput(f"import_timeout, or {_TIMEOUT}, must be a number of seconds above 0, not {given!r}.")
