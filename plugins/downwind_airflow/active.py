"""The one Airflow file that this process serves."""

from pathlib import Path
from traceback import walk_stack

from downwind import get_current_context
from downwind.plugin import DagFile
from downwind_airflow.reading import Reading

file = DagFile("", "", "", (".",), 0)
reading = Reading(3, True, "no file is loaded")
notes: dict[str, str] = {}
"""What `downwind check` should say, with the place where each thing first came up."""


def note(text: str) -> None:
    """Tell the user that something in the file is not acted on, or will fail when it is used."""
    if text not in notes:
        notes[text] = _users_line()


def in_task() -> bool:
    try:
        get_current_context()
    except RuntimeError:
        return False
    return True


def _users_line() -> str:
    for frame, _ in walk_stack(None):
        path, name = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        if path == file.path:
            return f"line {frame.f_lineno}: "
        if path.startswith(file.import_path) and not name.startswith(("downwind", "airflow.")):
            return f"line {frame.f_lineno} of {Path(path).name}: "
    return ""
