"""A mark says that code which a leader started is still running, even when that leader is gone.

It is a named pipe that the code's process holds open for reading, so the system drops it with the process.
"""

import errno
import os
import secrets
from contextlib import suppress
from pathlib import Path


class Mark:
    def __init__(self, folder: Path, subject: str) -> None:
        self.path = folder / f"{subject}.{secrets.token_hex(6)}.mark"
        os.mkfifo(self.path, 0o600)
        self.descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(self.descriptor, True)
        self._open = [self.descriptor]

    def let_go(self) -> None:
        """Leave it to the child processes that have inherited it. Any thread may call this, and twice."""
        with suppress(IndexError):
            os.close(self._open.pop())

    def release(self) -> None:
        self.let_go()
        with suppress(OSError):
            self.path.unlink()


def is_held(path: Path) -> bool:
    """A mark that is no longer held is removed."""
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
    except OSError as error:
        if error.errno not in (errno.ENXIO, errno.ENOENT):
            return True
        with suppress(OSError):
            path.unlink()
        return False
    return True
