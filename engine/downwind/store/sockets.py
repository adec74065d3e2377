"""Links between the engines on one machine, over a Unix socket in a private folder."""

import asyncio
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from weakref import WeakSet

_MAX_ADDRESS_BYTES = 100
_LENGTH_BYTES = 8
_FLUSH_SECONDS = 0.5

_sockets: WeakSet[socket.socket] = WeakSet()


class SocketLink:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def over(cls, connected: socket.socket) -> "SocketLink":
        _sockets.add(connected)
        return cls(*await asyncio.open_unix_connection(sock=connected, limit=2**20))

    def send(self, message: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(len(message).to_bytes(_LENGTH_BYTES) + message)

    async def receive(self) -> bytes | None:
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            return await self._reader.readexactly(length)
        except (asyncio.IncompleteReadError, OSError):
            return None

    async def aclose(self) -> None:
        self._writer.close()
        closed = asyncio.ensure_future(self._writer.wait_closed())
        try:
            await asyncio.wait([closed], timeout=_FLUSH_SECONDS)
        finally:
            if not closed.done():  # the other end is not reading
                self._writer.transport.abort()
            with suppress(OSError):
                await closed


class Listener:
    """Only the holder of the store's lock may make one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._socket = _new_socket()
        try:
            path.unlink(missing_ok=True)
            with _address(path) as address:
                self._socket.bind(address)
            path.chmod(0o600)
            self._socket.listen(socket.SOMAXCONN)
        except BaseException:
            self._socket.close()
            raise

    async def accept(self) -> SocketLink:
        # Not `loop.sock_accept`, which leaks a connection that arrives just as it is cancelled.
        loop, knocked = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._socket.fileno(), knocked.set)
        try:
            await knocked.wait()
        finally:
            loop.remove_reader(self._socket.fileno())
        return await SocketLink.over(self._socket.accept()[0])

    def close(self) -> None:
        self._socket.close()
        with suppress(OSError):
            self._path.unlink()


async def connect(path: Path) -> SocketLink | None:
    """None if nobody is listening."""
    connecting = _new_socket()
    try:
        with _address(path) as address:
            connecting.connect(address)
    except OSError as error:
        connecting.close()
        if isinstance(error, FileNotFoundError | ConnectionError | BlockingIOError):
            return None
        raise
    return await SocketLink.over(connecting)


def _new_socket() -> socket.socket:
    new = socket.socket(socket.AF_UNIX)
    new.setblocking(False)
    _sockets.add(new)
    return new


@contextmanager
def _address(path: Path) -> Iterator[str]:
    """A name for `path` that fits in a socket address."""
    if len(bytes(path)) <= _MAX_ADDRESS_BYTES:
        yield str(path)
        return
    with TemporaryDirectory(prefix="downwind-", dir="/tmp") as folder:  # TMPDIR may be too long itself
        Path(folder, "to").symlink_to(path.parent)
        yield f"{folder}/to/{path.name}"


def _forget_in_child() -> None:
    # A forked child would keep the links open, and so hide its parent's death.
    if descriptors := [number for each in _sockets if (number := each.fileno()) >= 0]:
        nothing = os.open(os.devnull, os.O_RDWR)
        for number in descriptors:
            os.dup2(nothing, number, inheritable=False)
        os.close(nothing)


os.register_at_fork(after_in_child=_forget_in_child)
