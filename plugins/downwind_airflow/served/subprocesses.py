"""The hook through which operators of a project's own run a command."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from tempfile import TemporaryDirectory
from typing import NamedTuple

from downwind_airflow.served.helpers import LoggingMixin


class SubprocessResult(NamedTuple):
    exit_code: int
    output: str
    """Its last line."""


class SubprocessHook(LoggingMixin):
    sub_process: subprocess.Popen[str] | None = None

    def run_command(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        output_encoding: str = "utf-8",
        cwd: str | os.PathLike[str] | None = None,
    ) -> SubprocessResult:
        """Its output goes to the task's log. Without `cwd`, it runs in an empty folder."""
        line = ""
        with TemporaryDirectory(prefix="downwind-") if cwd is None else nullcontext(cwd) as folder:
            self.sub_process = process = subprocess.Popen(
                command,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=folder,
                env=env,
                encoding=output_encoding,
                errors="backslashreplace",
            )
            assert process.stdout is not None
            with process.stdout as output:
                for line in output:
                    self.log.info("%s", line.rstrip())
            return SubprocessResult(process.wait(), line.rstrip())

    def send_sigterm(self) -> None:
        if self.sub_process:
            self.sub_process.terminate()
