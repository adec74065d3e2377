"""The engine's end of the process that workers are forked from."""

import asyncio
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from downwind.loading.modules import FolderModules
from downwind.runtime import children
from downwind.runtime.workers.early import take_template
from downwind.runtime.workers.messages import DIALECT_BYTES

_START = (
    "import sys; sys.path[:] = sys.argv[2:]; from downwind.runtime.workers.template import Template; "
    "Template(int(sys.argv[1])).run()"
)


class TemplateProcess:
    def __init__(self) -> None:
        self._control, self._wait = take_template() or _start()
        with children.held_descriptors() as held:
            self._send(b"h", list(held))
        self._control.setblocking(False)

    @property
    def is_alive(self) -> bool:
        try:
            self._control.recv(1)  # it never writes here, so this returns only when it has gone
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def fork(self, dialect: str, descriptors: list[int]) -> None:
        self._send(dialect.encode().ljust(DIALECT_BYTES), descriptors)

    async def aclose(self) -> None:
        """Returns when it has killed every worker and gone."""
        try:
            with suppress(OSError):
                self._control.shutdown(socket.SHUT_WR)
                await asyncio.get_running_loop().sock_recv(self._control, 1)
        finally:
            self.close()

    def close(self) -> None:
        children.tethers.discard(self._control.fileno())
        self._control.close()
        self._wait()

    def _send(self, request: bytes, descriptors: list[int]) -> None:
        with suppress(ConnectionError):  # it has just died, which each worker's lifeline will tell
            socket.send_fds(self._control, [request], descriptors)


def _start() -> tuple[socket.socket, Callable[[], object]]:
    control, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, FolderModules.hosts_path())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    children.tethers.add(control.fileno())
    return control, process.wait
