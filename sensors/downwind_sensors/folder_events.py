"""One thread that hears of changes in a changing set of folders."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

_MAX_FOLDERS = 4000
"""The system's watches are a limited resource that the host needs too. Further folders are only polled."""
_REGROUP_SECONDS = 0.1
_QUIET_MILLISECONDS = 50


class FolderEvents:
    """Calls back with a folder and the name that changed in it, or None if a change may have been missed.

    watchfiles cannot add a folder to a running watch, so a new one takes over once it is listening.
    """

    def __init__(self, changed: Callable[[str, str | None], None]) -> None:
        self._changed = changed
        self._loop = asyncio.get_running_loop()
        self._wanted: dict[str, None] = {}
        self._fresh: set[str] = set()
        self._watches: list[tuple[threading.Thread, threading.Event]] = []
        self._regrouping: asyncio.TimerHandle | None = None
        self._closed = False

    def add(self, folder: str) -> None:
        if folder not in self._wanted:
            self._wanted[folder] = None
            if len(self._wanted) <= _MAX_FOLDERS:
                self._fresh.add(folder)
                self._regroup_soon()

    def discard(self, folder: str) -> None:
        del self._wanted[folder]
        if not self._wanted:
            self._regroup_soon()

    async def aclose(self) -> None:
        self._closed = True
        if self._regrouping:
            self._regrouping.cancel()
        self._stop(self._watches)
        for _ in range(200):
            if not any(thread.is_alive() for thread, _ in self._watches):
                break
            await asyncio.sleep(0.01)

    def _regroup_soon(self) -> None:
        if self._regrouping is None and not self._closed:
            self._regrouping = self._loop.call_later(_REGROUP_SECONDS, self._regroup)

    def _regroup(self) -> None:
        self._regrouping = None
        earlier = self._watches = [watch for watch in self._watches if watch[0].is_alive()]
        fresh, self._fresh = self._fresh, set()
        if not self._wanted:
            self._stop(earlier)
            return

        def take_over() -> None:
            self._stop(earlier)
            for folder in fresh:
                self._changed(folder, None)

        stop = threading.Event()
        arguments = (list(islice(self._wanted, _MAX_FOLDERS)), stop, take_over)
        thread = threading.Thread(target=self._listen, args=arguments, name="downwind-files", daemon=True)
        self._watches = [*earlier, (thread, stop)]
        thread.start()

    @staticmethod
    def _stop(watches: list[tuple[threading.Thread, threading.Event]]) -> None:
        for _, stop in watches:
            stop.set()

    def _listen(self, folders: list[str], stop: threading.Event, listening: Callable[[], None]) -> None:
        from watchfiles import watch

        try:
            batches = watch(
                *filter(os.path.isdir, folders),
                watch_filter=None,
                recursive=False,
                debounce=4 * _QUIET_MILLISECONDS,
                step=_QUIET_MILLISECONDS,
                rust_timeout=2 * _QUIET_MILLISECONDS,
                yield_on_timeout=True,
                stop_event=stop,
                ignore_permission_denied=True,
                raise_interrupt=False,
            )
            for number, changes in enumerate(batches):
                if not number:
                    self._tell(listening)
                if changes:
                    self._tell(self._deliver, {path for _, path in changes})
        except Exception as error:
            logging.getLogger("downwind").warning("File sensors will only poll, as no events come: %s", error)

    def _tell(self, callback: Callable[..., None], *args: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback, *args)

    def _deliver(self, paths: set[str]) -> None:
        for path in paths:
            self._changed(*os.path.split(path))
