"""Builds virtual environments, once each, and keeps them for later tries and other processes."""

import codecs
import fcntl
import hashlib
import os
import shutil
import site
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio
from msgspec import Struct, json

from downwind import AirflowException, Context, InvalidInput
from downwind.plugin import child_process

_LOCK_POLL_SECONDS = 0.1
_TAIL_CHARS = 1000


class Recipe(Struct, frozen=True, kw_only=True):
    requirements: tuple[str, ...]
    python_version: str | None
    system_site_packages: bool
    install_options: tuple[str, ...]
    index_urls: tuple[str, ...] | None


async def interpreter_for(recipe: Recipe, cache: str | os.PathLike[str] | None, context: Context) -> Path:
    if cache is None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "downwind", "venvs")
    Path(cache).mkdir(mode=0o700, parents=True, exist_ok=True)
    name = hashlib.sha256(json.encode((recipe, sys.executable, sys.version))).hexdigest()[:24]
    folder = Path(cache, name).absolute()
    python, complete = folder / "bin" / "python", folder / "complete"
    with open(folder.with_suffix(".lock"), "w") as lock:
        while not (complete.exists() and python.exists()):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                await anyio.sleep(_LOCK_POLL_SECONDS)
                continue
            if not (complete.exists() and python.exists()):  # another may have finished just now
                context.channel.log(f"Building a virtual environment in {folder}\n")
                await context.channel.in_thread(lambda: shutil.rmtree(folder, ignore_errors=True))
                await _build(recipe, folder, context)
                complete.touch()
    return python


async def run_logged(
    command: Sequence[str | Path], context: Context, env: Mapping[str, str] | None = None
) -> tuple[int, str]:
    """Run a command with its output in the try's log. Gives its exit code and the end of that output."""
    decode, tail = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode, ""
    async with child_process(list(map(str, command)), env=env) as process:
        assert process.stdout is not None
        async for chunk in process.stdout:
            context.channel.log(text := decode(chunk))
            tail = (tail + text)[-_TAIL_CHARS:]
        return await process.wait(), tail.strip()


async def _build(recipe: Recipe, folder: Path, context: Context) -> None:
    uv, base, python = shutil.which("uv"), _base_interpreter(recipe.python_version), folder / "bin" / "python"
    needs_pip = recipe.requirements and not uv
    options = ["--system-site-packages"] if recipe.system_site_packages else []
    await _step([base, "-m", "venv", *options, *([] if needs_pip else ["--without-pip"]), folder], context)
    if recipe.system_site_packages and base == sys.executable:
        # The flag gives only the packages of the Python that the engine's own environment was made from.
        lines = [f"import site; site.addsitedir({path!a})\n" for path in site.getsitepackages()]
        next(folder.glob("lib/*/site-packages")).joinpath("downwind.pth").write_text("".join(lines))
    if recipe.requirements:
        # In a file, and not on the command line, where every user could read an index's password.
        listed = folder / "requirements.txt"
        listed.touch(0o600)
        listed.write_text("\n".join([*_index_options(recipe.index_urls), *recipe.requirements]), "utf-8")
        installer: list[str | Path] = (
            [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
        )
        try:
            await _step([*installer, *recipe.install_options, "-r", listed], context)
        finally:
            listed.unlink()


async def _step(command: Sequence[str | Path], context: Context) -> None:
    code, output = await run_logged(command, context)
    if code:
        raise AirflowException(f"The virtual environment could not be built. {output}")


def _base_interpreter(version: str | None) -> str:
    parts = (version or "").split(".")
    if not version or parts == list(map(str, sys.version_info[: len(parts)])):
        return sys.executable
    name = f"python{'.'.join(parts[:2])}"
    found = shutil.which(name)
    if found is None:
        raise InvalidInput(f"python_version is {version!r}, but there is no {name} on the PATH. Install it.")
    return found


def _index_options(urls: Sequence[str] | None) -> list[str]:
    if urls is None:
        return []
    return [f"--{'extra-' * bool(rank)}index-url {url}" for rank, url in enumerate(urls)] or ["--no-index"]
