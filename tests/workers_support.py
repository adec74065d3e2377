"""For the tests of code that runs in other processes."""

import os
import textwrap

import psutil

from support import until


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path


def errors(report):
    return {task.task_id: task.error for task in report.tasks if task.error}


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def pids_in(path):
    """The process ids on a file's first line, once that is complete."""
    await until(lambda: path.exists() and "\n" in path.read_text())
    return list(map(int, path.read_text().splitlines()[0].split()))


def descendants():
    return {child.pid for child in psutil.Process(os.getpid()).children(recursive=True)}
