"""Imports DAG files."""

import sys
import traceback
from contextvars import Context
from dataclasses import dataclass, field
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path

from downwind.authoring.dag import DAG
from downwind.authoring.scope import declared_dags
from downwind.core.errors import DagError, InvalidInput
from downwind.loading.source import DagSource


@dataclass
class Loaded:
    """What was found under one path. Files are named relative to it."""

    files: list[str] = field(default_factory=list)
    sources: dict[str, DagSource] = field(default_factory=dict)
    errors: list[tuple[str, str]] = field(default_factory=list)


def load_path(path: Path) -> Loaded:
    """Load a file, or every DAG file in a folder. A file that fails is reported and stops no other."""
    path = path.expanduser().absolute()
    if not path.exists():
        raise InvalidInput(f"There is no file or folder {path}.")
    root = path if path.is_dir() else path.parent
    if str(root) not in sys.path:
        sys.path.append(str(root))
    loaded = Loaded()
    for file in _dag_files(path) if path.is_dir() else [path]:
        name = file.relative_to(root).as_posix()
        loaded.files.append(name)
        try:
            sources = [DagSource.of(dag, str(file)) for dag in Context().run(_import, file, root)]
        except (Exception, SystemExit) as error:
            loaded.errors.append((name, _describe(error, file)))
            continue
        for source in sources:
            first = loaded.sources.setdefault(source.plan.dag_id, source)
            if first.dag is not source.dag:
                loaded.errors.append((name, str(duplicate_dag(first, source))))
    return loaded


def duplicate_dag(first: DagSource, second: DagSource) -> DagError:
    places = (
        f"twice in {first.file}" if first.file == second.file else f"in both {first.file} and {second.file}"
    )
    return DagError(f"DAG {first.plan.dag_id!r} is defined {places}. Give one of them another id.")


def _dag_files(folder: Path) -> list[Path]:
    visible = (
        f for f in folder.rglob("*.py") if not any(p.startswith(".") for p in f.relative_to(folder).parts)
    )
    return sorted(file for file in visible if b"dag" in file.read_bytes().lower())


def _import(file: Path, root: Path) -> list[DAG]:
    name = "_".join(("dagfile", *file.relative_to(root).with_suffix("").parts))
    spec = spec_from_loader(name, SourceFileLoader(name, str(file)))
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    declared: list[DAG] = []
    declared_dags.set(declared)
    # Compiled here, because cached bytecode can miss an edit made within a second of the last.
    exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
    return list(
        dict.fromkeys(declared + [value for value in vars(module).values() if isinstance(value, DAG)])
    )


def _describe(error: BaseException, file: Path) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename or file}:{error.lineno}: SyntaxError: {error.msg}"
    lines = [
        line
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename == str(file)
    ]
    return f"{file}{f':{lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"
