"""A real Dask cluster on loopback, each part in a process of its own so that it can be killed."""

import socket
import subprocess
import sys
import time
from contextlib import AbstractContextManager

_QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class DaskCluster(AbstractContextManager):
    def __init__(self, folder):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.folder = folder
        self._processes = []

    def start_scheduler(self):
        scheduler = self._start("scheduler", "--port", str(self.port))
        while scheduler.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return scheduler
            time.sleep(0.05)
        raise RuntimeError((self.folder / "dask.log").read_text())

    def start_worker(self, *options, threads=4):
        return self._start("worker", self.address, "--no-nanny", "--nthreads", str(threads), *options)

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, part, *arguments):
        with open(self.folder / "dask.log", "a") as log:
            command = [sys.executable, "-m", f"distributed.cli.dask_{part}", *arguments, *_QUIET]
            self._processes.append(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))
        return self._processes[-1]
