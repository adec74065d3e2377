"""Lets a program that owns its process fork the template from itself, before it has threads or DAGs.

That spares a second import of downwind, which is a third of the time of a short `downwind run`.
"""

import atexit
import os
import socket
import threading
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from downwind.runtime import children

_forked: list[tuple[socket.socket, int]] = []


def fork_template() -> None:
    """It sleeps until an engine takes it, so a program that needs no workers pays only for the fork."""
    if threading.active_count() == 1:
        control, theirs = socket.socketpair()
        children.tethers.add(control.fileno())
        with theirs:
            if not (pid := os.fork()):
                control.detach()  # the fork has closed it
                _become_template(theirs)
        _forked.append((control, pid))
        atexit.register(_dismiss)


def take_template() -> tuple[socket.socket, Callable[[], object]] | None:
    """Its control socket, and a function that waits for its exit."""
    if not _forked:
        return None
    control, pid = _forked.pop()
    return control, partial(os.waitpid, pid, 0)


def _become_template(control: socket.socket) -> NoReturn:
    try:
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(nothing, 1)
        os.close(nothing)
        if control.recv(1, socket.MSG_PEEK):
            from downwind.runtime.workers.template import Template

            Template(control.detach()).run()
    finally:
        os._exit(0)


def _dismiss() -> None:
    if unused := take_template():
        control, wait = unused
        control.shutdown(socket.SHUT_WR)
        wait()
