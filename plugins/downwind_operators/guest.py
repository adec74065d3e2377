"""Calls one function in another interpreter, which runs a copy of this file as a script.

That may be an old Python with nothing installed, so this keeps to the standard library of 3.7.
"""

import __future__

import datetime
import importlib
import json
import sys
import traceback
from pathlib import Path


def main(folder: Path) -> None:
    call = json.loads((folder / "call.json").read_bytes())
    sys.path += call["import_path"]
    serializer = importlib.import_module(call["serializer"])
    args, kwargs = serializer.loads((folder / "arguments").read_bytes())
    for name in call["pendulum"]:
        kwargs[name] = with_pendulum(kwargs[name])
    scope = {"__name__": "__main__", "virtualenv_string_args": call["string_args"]}
    # Its annotations may name things that only the DAG file has imported.
    exec(compile(call["source"], call["file"], "exec", __future__.annotations.compiler_flag), scope)
    result = scope[call["name"]](*args, **kwargs)
    if hasattr(result, "__await__"):
        result = importlib.import_module("asyncio").run(result)
    (folder / "result").write_bytes(serializer.dumps(result, 4))


def with_pendulum(moment: datetime.datetime) -> object:
    try:
        return importlib.import_module("pendulum").instance(moment)
    except ImportError:
        return moment


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except Exception as error:
        summary = "".join(traceback.format_exception_only(type(error), error))
        Path(sys.argv[1], "error").write_bytes(summary.encode(errors="backslashreplace"))
        raise
