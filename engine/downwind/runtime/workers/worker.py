"""A worker process as the engine sees it."""

import asyncio
import codecs
import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count

from msgspec import DecodeError

from downwind.core.outcomes import Failed, Succeeded
from downwind.loading.modules import FolderModules
from downwind.runtime import children
from downwind.runtime.workers.forking import TemplateProcess
from downwind.runtime.workers.messages import (
    FROM_WORKER,
    NUMBER,
    CleaningUp,
    Code,
    Done,
    Frames,
    Load,
    Order,
    Request,
    Stop,
    ToWorker,
    frame,
)
from downwind.runtime.workers.relay import Desk, Host

_GRACE_SECONDS = 1.0
_CLEANUP_SECONDS = 30.0
"""The grace of a task that has an `on_kill`, and of a probe, whose worker others are using."""
_START_SECONDS = 5.0
_READ_BYTES = 2**16
_PIPE_BYTES = 2**20
"""The most that a pipe can hold. A child that never stops writing must not keep the engine reading."""


@dataclass(slots=True)
class _Pending:
    desk: Desk
    done: "asyncio.Future[Done]"
    grace_seconds: float = _GRACE_SECONDS


class Worker:
    def __init__(
        self, template: TemplateProcess, code: Code, on_exit: Callable[["Worker"], None], *, shared: bool
    ) -> None:
        self.code = code
        self.name = ""
        self.idle_until = 0.0
        self.is_usable = True
        self.pending: dict[int, _Pending] = {}
        self._shared = shared
        self._on_exit = on_exit
        self._loop = asyncio.get_running_loop()
        self._exited: asyncio.Future[None] = self._loop.create_future()
        self._numbers = count(1)
        self._frames = Frames(FROM_WORKER)
        self._unsent = bytearray()
        self._decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode
        self._life = b""
        with ExitStack() as theirs, ExitStack() as on_failure:  # descriptors may run out half way
            self._lifeline, their_lifeline = _pair(on_failure, theirs)
            self._messages, their_messages = _pair(on_failure, theirs)
            self._output, their_output = os.pipe()
            on_failure.callback(os.close, self._output)
            theirs.callback(os.close, their_output)
            template.fork(code.dialect, [their_lifeline, their_messages, their_output])
            on_failure.pop_all()
        os.set_blocking(self._output, False)
        self._messages.setblocking(False)
        self._loop.add_reader(self._lifeline.fileno(), self._read_lifeline)
        self._loop.add_reader(self._messages.fileno(), self._read_messages)
        self._loop.add_reader(self._output, self._read_output)

    async def load(self, host: Host) -> Done:
        code, directory = self.code, b"/"
        with suppress(OSError):  # it may have been deleted
            directory = os.getcwdb()
        import_path = list(map(os.fsencode, FolderModules.hosts_path()))
        order = Load(0, code, self._shared, dict(os.environb), directory, import_path)
        # The worker keeps to the limit itself, and can name the line. This is for code that it cannot stop.
        limit = code.origin.timeout_seconds + _START_SECONDS if code.origin else None
        try:
            async with asyncio.timeout(limit):
                done = await self.perform(order, host)
        except TimeoutError:
            done = Done(0, Failed(f"Timeout: it was still importing after {limit:g} s."))
        if type(done.outcome) is Succeeded:
            self.name = done.value
        else:
            self.kill()
        return done

    async def perform(self, order: Order, host: Host) -> Done:
        """When cancelled, it raises only once the order's code has stopped."""
        order.number = number = next(self._numbers)
        data = frame(order)
        self.pending[number] = pending = _Pending(Desk(host), self._loop.create_future())
        self._send(data)
        if self._exited.done():
            self._end(Done(number, _death(None)))
        try:
            return await pending.done
        except asyncio.CancelledError:
            if number in self.pending:
                await self._stop(order, pending)
            raise

    def kill(self) -> None:
        is_childless, self.is_usable = self.is_usable and not (self.pending or self._shared), False
        with suppress(OSError):
            if is_childless:
                self._lifeline.send(b".")
            self._lifeline.shutdown(socket.SHUT_WR)

    async def killed(self) -> None:
        self.kill()
        await asyncio.wait([self._exited])

    async def _stop(self, order: Order, pending: _Pending) -> None:
        pending.done = self._loop.create_future()
        try:
            if type(order) is not Load:
                self._tell(Stop(order.number))
                await asyncio.wait([pending.done], timeout=_GRACE_SECONDS)
                if not pending.done.done():
                    grace = _CLEANUP_SECONDS if self._shared else pending.grace_seconds
                    await asyncio.wait([pending.done], timeout=grace - _GRACE_SECONDS)
        finally:
            if not (self._shared and pending.done.done()):
                self.is_usable = False
                await self.killed()

    def _tell(self, message: ToWorker) -> None:
        self._send(frame(message))

    def _send(self, data: bytes) -> None:
        was_stuck = bool(self._unsent)
        self._unsent += data
        if not was_stuck and not self._exited.done():
            self._write()
            if self._unsent:
                self._loop.add_writer(self._messages.fileno(), self._write_more)

    def _write(self) -> None:
        try:
            del self._unsent[: self._messages.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # it has died, and the lifeline will tell how
            self._unsent.clear()

    def _write_more(self) -> None:
        self._write()
        if not self._unsent:
            self._loop.remove_writer(self._messages.fileno())

    def _read_output(self) -> None:
        # The socket is read after the output, for the secrets that the job declared before it wrote that.
        self._read_messages(self._take_output(_READ_BYTES))

    def _take_output(self, limit: int) -> bytes:
        try:
            data = os.read(self._output, limit)
        except BlockingIOError:
            return b""
        if not data:
            self._loop.remove_reader(self._output)
        return data

    def _log(self, output: bytes) -> None:
        if not output:
            return
        text = self._decode(output)
        if self.name and self.pending and not self._shared:
            next(iter(self.pending.values())).desk.host.tell("log", (text,))
        else:
            logging.getLogger("downwind").debug("A worker wrote, outside any try: %s", text.rstrip())

    def _read_messages(self, output: bytes = b"") -> None:
        try:
            data = self._messages.recv(_READ_BYTES)
        except BlockingIOError:
            data = None
        except OSError:
            data = b""
        if data == b"":
            self._loop.remove_reader(self._messages.fileno())
            self._loop.call_later(_GRACE_SECONDS, self.kill)  # unless it is dying, a task has closed it
            self.is_usable = False
        try:
            for message in self._frames.feed(data or b""):
                pending = self.pending.get(message.number)
                if isinstance(message, Request):
                    (pending.desk.serve if pending else Desk.refuse)(message, self._tell)
                elif pending and isinstance(message, CleaningUp):
                    pending.grace_seconds = _CLEANUP_SECONDS
                elif pending and isinstance(message, Done):
                    self._log(output + self._take_output(_PIPE_BYTES))
                    output = b""
                    self._end(message)
        except DecodeError:  # it was stopped in the middle of a message
            self.kill()
        self._log(output)

    def _end(self, done: Done) -> None:
        pending = self.pending.pop(done.number)
        pending.desk.close()
        if done.spent:
            self.is_usable = False
        if not pending.done.done():
            pending.done.set_result(done)

    def _read_lifeline(self) -> None:
        data = b""
        with suppress(OSError):
            data = self._lifeline.recv(2 * NUMBER.size)
        self._life += data
        if data and len(self._life) < 2 * NUMBER.size:
            return
        pid, status, *_ = [*(number for (number,) in NUMBER.iter_unpack(self._life)), None, None]
        if pid and status is None:
            children.signal_group(pid, signal.SIGKILL)
        self._read_messages(self._take_output(_PIPE_BYTES))
        self.is_usable = False
        self._loop.remove_writer(self._messages.fileno())
        for descriptor in (self._lifeline.fileno(), self._messages.fileno(), self._output):
            self._loop.remove_reader(descriptor)
        self._lifeline.close()
        self._messages.close()
        os.close(self._output)
        self._exited.set_result(None)
        for number in list(self.pending):
            self._end(Done(number, _death(status)))
        self._on_exit(self)


def _pair(own: ExitStack, theirs: ExitStack) -> tuple[socket.socket, int]:
    near, far = socket.socketpair()
    return own.enter_context(near), theirs.enter_context(far).fileno()


def _death(status: int | None) -> Failed:
    if status is None:
        lost = "WorkerDied: the process that forks workers has ended, or could not fork. See standard error."
        return Failed(lost, cause="interrupted")
    if status >= 0:
        return Failed(f"WorkerDied: the process exited with code {status} in the middle of its work.")
    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    cause = "most likely because memory ran out" if -status == signal.SIGKILL else signal.strsignal(-status)
    return Failed(f"WorkerDied: the process was killed by {name} ({cause}).")
