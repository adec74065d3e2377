"""Calls a function in another Python environment. Only its source text goes there, with its arguments."""

import ast
import inspect
import json
import os
import shutil
from collections.abc import Callable, Container, Iterable, Mapping
from datetime import date, datetime, timedelta, timezone
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from downwind import (
    AirflowException,
    AirflowSkipException,
    BranchPythonOperator,
    Connection,
    Context,
    DagError,
    InvalidInput,
    PythonOperator,
    XComArg,
    mask_secret,
)
from downwind.plugin import settle
from downwind_operators.environments import Recipe, interpreter_for, run_logged

_SERIALIZERS = ("pickle", "cloudpickle", "dill")
_STAYS_HERE = ("resources", "var", "conn")


class _OtherPythonOperator(PythonOperator):
    def __init__(
        self,
        *,
        serializer: str | None = None,
        use_dill: bool = False,
        string_args: Iterable[str] | None = None,
        skip_on_exit_code: int | Container[int] | None = None,
        env_vars: Mapping[str, str] | None = None,
        inherit_env: bool = True,
        expect_airflow: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.serializer = serializer or ("dill" if use_dill else "pickle")
        if self.serializer not in _SERIALIZERS:
            raise DagError(
                f"Task {self.task_id!r} has serializer={serializer!r}, which is not one of {_SERIALIZERS}."
            )
        self.string_args = list(map(str, string_args or ()))
        self.skip_on_exit_code = (
            [skip_on_exit_code] if isinstance(skip_on_exit_code, int) else skip_on_exit_code or ()
        )
        self.env_vars = env_vars
        self.inherit_env = inherit_env
        self.expect_airflow = expect_airflow
        """It changes nothing, because the context goes as plain values, which need nothing installed."""
        self._source = source_of(self.python_callable, self.task_id)

    @property
    def is_async(self) -> bool:
        return type(self).execute is PythonOperator.execute or super().is_async

    async def find_python(self, context: Context) -> str | Path:
        raise NotImplementedError

    def execute_callable_in(self, context: Context) -> Any:
        return settle(self._call_there(context))

    async def _call_there(self, context: Context) -> Any:
        python = await self.find_python(context)
        inherited = os.environ if self.inherit_env else {}
        env = {"PYTHONUNBUFFERED": "1", **inherited, **{k: str(v) for k, v in (self.env_vars or {}).items()}}
        with TemporaryDirectory(prefix="downwind-") as name:
            folder = Path(name)
            self._write_call(folder, context)
            code, output = await run_logged([python, folder / "guest.py", folder], context, env)
            if code in self.skip_on_exit_code:
                raise AirflowSkipException(f"The process exited with code {code}.")
            if code:
                error = folder / "error"
                why = error.read_text("utf-8").strip() if error.exists() else output.rpartition("\n")[2]
                raise AirflowException(f"The process exited with code {code}. {why}".strip())
            result = folder / "result"
            return import_module(self.serializer).loads(result.read_bytes()) if result.exists() else None

    def _write_call(self, folder: Path, context: Context) -> None:
        own = dict(self.op_kwargs)
        asked = self._parameters.add_context(context, len(self.op_args), dict(own))
        from_context = {k: v for k, v in asked.items() if k not in own and k not in _STAYS_HERE}
        arguments = tuple(self.op_args), own | {k: _portable(v) for k, v in from_context.items()}
        try:
            pickled = import_module(self.serializer).dumps(arguments, 4)
        except Exception as error:
            raise InvalidInput(
                f"The arguments of task {self.task_id!r} cannot be written with {self.serializer}: {error}"
            ) from error
        function = self.python_callable
        call = {
            "source": self._source,
            "file": function.__code__.co_filename,
            "name": function.__code__.co_name,
            "serializer": self.serializer,
            "string_args": self.string_args,
            "import_path": [context.dag.folder],
            "pendulum": [
                k for k, v in from_context.items() if isinstance(v, datetime) and type(v) is not datetime
            ],
        }
        (folder / "arguments").write_bytes(pickled)
        (folder / "call.json").write_text(json.dumps(call))
        # A script's neighbours come first on its import path, and must not be this package's modules.
        shutil.copy(Path(__file__).with_name("guest.py"), folder)


class ExternalPythonOperator(_OtherPythonOperator):
    """Calls a function with an interpreter that is already installed. It must import what it uses itself."""

    template_fields: Any = ("python", *PythonOperator.template_fields)

    def __init__(
        self, *, python: str | os.PathLike[str], expect_pendulum: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.python = os.fspath(python)
        self.expect_pendulum = expect_pendulum

    async def find_python(self, context: Context) -> str:
        found = shutil.which(os.path.expanduser(self.python))
        if found is None:
            raise InvalidInput(f"There is no interpreter {self.python!r}. Give the path of a Python.")
        if self.expect_pendulum and (await run_logged([found, "-c", "import pendulum"], context))[0]:
            raise InvalidInput(f"expect_pendulum is set, but {found} cannot import pendulum. Install it.")
        return found


class PythonVirtualenvOperator(_OtherPythonOperator):
    """Calls a function in a virtual environment, which is built on first use and then kept.

    The function must import what it uses itself.
    """

    template_fields: Any = (
        *("requirements", "index_urls", "index_urls_from_connection_ids", "venv_cache_path"),
        *PythonOperator.template_fields,
    )
    template_ext: Any = (".txt",)

    def __init__(
        self,
        *,
        requirements: Iterable[str] | str | None = None,
        python_version: str | None = None,
        system_site_packages: bool = True,
        pip_install_options: Iterable[str] | None = None,
        index_urls: Iterable[str] | str | None = None,
        index_urls_from_connection_ids: Iterable[str] | str | None = None,
        venv_cache_path: str | os.PathLike[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if isinstance(python_version, float):
            raise DagError(f"Task {self.task_id!r} must give python_version as a string, such as '3.10'.")
        self.requirements = _listed(requirements)
        self.python_version = None if python_version is None else str(python_version)
        self.system_site_packages = system_site_packages
        self.pip_install_options = _listed(pip_install_options)
        self.index_urls = None if index_urls is None else _listed(index_urls)
        self.index_urls_from_connection_ids = _listed(index_urls_from_connection_ids)
        self.venv_cache_path = venv_cache_path and os.fspath(venv_cache_path)

    async def find_python(self, context: Context) -> Path:
        requirements = [*self.requirements, *([self.serializer] if self.serializer != "pickle" else [])]
        urls = [*(self.index_urls or ()), *map(_index_url, self.index_urls_from_connection_ids)]
        mask_secret([unquote(urlsplit(url).password or "") for url in urls])
        recipe = Recipe(
            requirements=tuple(sorted(requirements)),
            python_version=self.python_version,
            system_site_packages=self.system_site_packages,
            install_options=tuple(self.pip_install_options),
            index_urls=tuple(urls) if urls or self.index_urls is not None else None,
        )
        return await interpreter_for(recipe, self.venv_cache_path, context)


class BranchExternalPythonOperator(ExternalPythonOperator, BranchPythonOperator):
    """A branch whose function runs in another Python."""


class BranchPythonVirtualenvOperator(PythonVirtualenvOperator, BranchPythonOperator):
    """A branch whose function runs in a virtual environment of its own."""


def _listed(value: Any) -> Any:
    """A stand-in for another task's result is left as it is, until it is rendered."""
    if isinstance(value, XComArg):
        return value
    return [value] if isinstance(value, str) else list(value or ())


def _index_url(conn_id: str) -> str:
    connection = Connection.get(conn_id)
    parts = urlsplit(connection.host or "")
    if connection.login or connection.password:
        user = ":".join(quote(part or "", safe="") for part in (connection.login, connection.password))
        parts = parts._replace(netloc=f"{user}@{parts.netloc}")
    return parts.geturl()


def source_of(function: Callable[..., Any], task_id: str) -> str:
    """Without its decorators, and on the lines that it has in its file, for the sake of tracebacks."""
    try:
        if (
            not inspect.isfunction(function)
            or hasattr(function, "__wrapped__")
            or function.__name__ == "<lambda>"
        ):
            raise TypeError("it is not a plain `def`, and other decorators cannot go with it")
        if inspect.isgeneratorfunction(function):
            raise TypeError("it is a generator")
        lines, first = inspect.getsourcelines(function)
    except (TypeError, OSError) as error:
        raise DagError(f"The function of task {task_id!r} cannot run in another Python: {error}.") from None
    opening = ["if True:\n"] if lines[0][0].isspace() else []
    tree = ast.parse("".join(opening + lines))
    definition = next(n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef))
    decorators = definition.lineno - 1 - len(opening)
    return "".join([*opening, "\n" * (first + decorators - 1 - len(opening)), *lines[decorators:]])


def _portable(value: Any, depth: int = 0) -> Any:
    """A value of the context in the standard library's terms. An object becomes its plain attributes."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, datetime):
        offset = value.utcoffset()
        return datetime.combine(
            date(value.year, value.month, value.day),
            datetime.time(value),
            None if offset is None else timezone(offset),
        )
    if value is None or type(value) in (bool, int, float, bytes, date, timedelta):
        return value
    if isinstance(value, Mapping):
        return {key: _portable(item, depth) for key, item in value.items() if isinstance(key, str | int)}
    if isinstance(value, list | tuple | set):
        return [_portable(item, depth) for item in value]
    if depth:
        return None
    public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    return SimpleNamespace(**_portable(public, depth + 1))
