"""Tells, without importing it, whether a file is Airflow's and which version it was written for."""

import ast
import re
import warnings
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from downwind.plugin import DagFile
from downwind_airflow.home import import_roots


class Reading(Struct, frozen=True):
    version: int
    decided: bool
    """If not, `version` is a guess: good enough for a manual run, but not for a schedule."""
    why: str
    lenient: bool = False
    """It is spelled for Airflow 1.10, which only warned of unknown arguments."""

    def __str__(self) -> str:
        aside = " (spelled as in 1.10)" if self.lenient else "" if self.decided else " (a guess)"
        return f"Airflow {self.version}{aside}: {self.why}"


class _Sign(IntEnum):
    """What a spelling says, strongest first. A version that was asked for outweighs the likely ones."""

    ONLY_3 = 0
    ONLY_1 = 1
    ONLY_2 = 2
    LIKELY_3 = 3
    LIKELY_2 = 4


_IMPORT_SIGNS = {
    _Sign.ONLY_3: r"sdk\b|timetables\.assets\b|Asset$",
    _Sign.ONLY_1: r"contrib\b|operators\.(\w+_operator|sensors|[A-Z]\w+)\b|hooks\.\w+_hook\b"
    r"|sensors\.(base_sensor_operator|external_task_sensor|time_delta_sensor)\b",
    _Sign.ONLY_2: r"operators\.(dummy|subdag)\b|utils\.dates\.days_ago|utils\.decorators\.apply_defaults",
    _Sign.LIKELY_3: r"providers\.standard\b",
}
_DAG_KEYWORDS_OF_2 = ("schedule_interval", "timetable", "concurrency", "fail_stop", "default_view")
_KEY_OF_2 = r"\b((?:next_|prev_)?execution_date|(?:next|prev|yesterday|tomorrow)_ds(?:_nodash)?)\b"
_IN_TEMPLATE = re.compile(r"\{\{[^{}]{0,200}?" + _KEY_OF_2)


class _Source(NamedTuple):
    imports: list[str]
    """Dotted names. A relative one starts with its dots."""
    signs: list[tuple[_Sign, int, str]]
    mentions_airflow: bool

    def uses(self, package: str) -> bool:
        return any(name.partition(".")[0] == package for name in self.imports)


def identify(file: DagFile, asked: int | None = None) -> Reading | None:
    """How to read a file, or None if it is not Airflow's.

    Its own spellings come first, then those of the project's modules that it imports, nearest first.
    """
    own = _read(Path(file.path))
    if not own.uses("airflow") and any(name.startswith("downwind") for name in own.imports):
        return None
    found: list[tuple[_Sign, str]] = []
    is_airflow = own.mentions_airflow
    for path, source in _with_own_modules(file):
        is_airflow = is_airflow or source.uses("airflow")
        place = "" if source is own else f" of {path.name}"
        found += [(sign, f"line {line}{place} {what}") for sign, line, what in source.signs]
        if found and min(found)[0] < _Sign.LIKELY_3 and is_airflow:
            break
    if not is_airflow:
        return None
    sign, why = min(found, key=lambda pair: pair[0], default=(None, ""))
    if asked and (sign is None or sign >= _Sign.LIKELY_3):
        return Reading(asked, True, "--airflow-version says so")
    if sign is None:
        return Reading(2, False, "nothing in it tells Airflow 2 from 3")
    version = 3 if sign in (_Sign.ONLY_3, _Sign.LIKELY_3) else 2
    if asked and asked != version:
        why += f", which Airflow {asked} cannot load"
    return Reading(version, True, why, lenient=sign is _Sign.ONLY_1)


def _with_own_modules(file: DagFile) -> Iterator[tuple[Path, _Source]]:
    queue = [Path(file.path)]
    seen, roots = set(queue), import_roots(file)
    for path in queue:
        source = _read(path)
        yield path, source
        for name in source.imports:
            dots = len(name) - len(name.lstrip("."))
            parts = name[dots:].split(".")
            if parts[0] == "airflow" and not dots:
                continue
            for folder in path.parents[dots - 1 : dots] if dots else roots:
                new = [module for module in _modules_along(folder, parts) if module not in seen]
                seen.update(new)
                queue += new


def _modules_along(folder: Path, parts: list[str]) -> Iterator[Path]:
    for part in parts:
        yield from filter(Path.is_file, (folder / f"{part}.py", folder / part / "__init__.py"))
        folder /= part
        if not folder.is_dir():
            return


def _read(path: Path) -> _Source:
    try:
        return _scan(path.read_bytes())
    except OSError:  # the import will report it
        return _Source([], [], False)


@lru_cache(maxsize=256)
def _scan(text: bytes) -> _Source:
    source = _Source([], [], b"airflow" in text.lower())
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the import will report it
        return source
    # What is imported under `try` or `if` may be the file's way of serving several versions.
    certain = set(tree.body)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = _imported(node)
            source.imports.extend(names)
            if node in certain:
                source.signs.extend(_import_signs(names, node.lineno))
        elif isinstance(node, ast.expr):
            source.signs.extend((sign, node.lineno, what) for sign, what in _expression_signs(node))
    return source


def _imported(node: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    prefix = "." * node.level + (f"{node.module}." if node.module else "")
    return [prefix + alias.name for alias in node.names]


def _import_signs(names: list[str], line: int) -> Iterator[tuple[_Sign, int, str]]:
    for name in names:
        for sign, pattern in _IMPORT_SIGNS.items():
            if re.match(rf"airflow\.(?:{pattern})", name):
                yield sign, line, f"imports {name}"


def _expression_signs(node: ast.expr) -> Iterator[tuple[_Sign, str]]:
    match node:
        case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called), keywords=keywords):
            for name in (keyword.arg for keyword in keywords):
                if called in ("DAG", "dag") and name in _DAG_KEYWORDS_OF_2:
                    yield _Sign.ONLY_2, f"passes {name}"
                elif name in ("schedule_interval", "provide_context"):
                    yield _Sign.LIKELY_2, f"passes {name}"
            if called == "days_ago":
                yield _Sign.LIKELY_2, "calls days_ago"
        case ast.Subscript(slice=ast.Constant(value=str(key))) if re.fullmatch(_KEY_OF_2, key):
            yield _Sign.LIKELY_2, f"reads {key}"
        case ast.Constant(value="schedule_interval"):
            yield _Sign.LIKELY_2, "names schedule_interval"
        case ast.Constant(value=str(text)) if used := _IN_TEMPLATE.search(text):
            yield _Sign.LIKELY_2, f"has {used[1]} in a template"
