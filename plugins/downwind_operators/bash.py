"""Runs a Bash command."""

import os
import shutil
import signal
from collections.abc import Container, Mapping
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import Any

from downwind import (
    AirflowException,
    AirflowSkipException,
    BaseOperator,
    Context,
    InvalidInput,
    PythonOperator,
    get_current_context,
)
from downwind.plugin import ChildProcess, child_process, settle
from downwind_operators.shell import assemble

_MAX_LINE_BYTES = 16 * 2**20


class BashMixin(BaseOperator):
    """What BashOperator and @task.bash share."""

    def __init__(
        self,
        *,
        env: Mapping[str, str] | None = None,
        append_env: bool = False,
        output_encoding: str = "utf-8",
        skip_on_exit_code: int | Container[int] | None = 99,
        cwd: str | os.PathLike[str] | None = None,
        output_processor: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.env = env
        self.append_env = append_env
        self.output_encoding = output_encoding
        self.skip_on_exit_code = (
            [skip_on_exit_code] if isinstance(skip_on_exit_code, int) else skip_on_exit_code or ()
        )
        self.cwd = cwd
        self.output_processor = output_processor
        self._template_values: dict[str, str] = {}

    def render_command(self, command: Any, context: Context) -> Any:
        extensions = (".sh", ".bash")
        if not isinstance(command, str):
            return self.render_template(command, context)  # another task's result: the author asks to run it
        if "{" not in command and not command.endswith(extensions):
            return command
        self._template_values = {}
        return assemble(
            context.dag.renderer.jinja.render_parts(command, context, extensions), self._template_values
        )

    def describe_rendered_fields(self) -> dict[str, Any]:
        return super().describe_rendered_fields() | self._template_values

    async def run_command(self, command: str, context: Context) -> Any:
        if not isinstance(command, str) or not command.strip():
            raise InvalidInput(f"A Bash command must be a non-empty string, not {command!r:.80}.")
        if self.cwd is not None and not os.path.isdir(self.cwd):
            raise InvalidInput(f"The working directory {os.fspath(self.cwd)!r} is not a folder.")
        with ExitStack() as stack:
            cwd = self.cwd or stack.enter_context(
                TemporaryDirectory(prefix="downwind-", ignore_cleanup_errors=True)
            )
            bash = shutil.which("bash") or "bash"
            async with child_process([bash, "-c", command], env=self.get_env(context), cwd=cwd) as process:
                last_line = await self._follow_output(process)
                code = await process.wait()
        if code in self.skip_on_exit_code:
            raise AirflowSkipException(f"The command exited with code {code}.")
        if code:
            how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
            raise AirflowException(f"The command {how}. Its last output: {last_line[-500:] or '(none)'}")
        return self.output_processor(last_line) if self.output_processor else last_line

    def get_env(self, context: Context) -> dict[str, str]:
        inherited = os.environ if self.env is None or self.append_env else {}
        job = context.job
        identity = {"DAG_ID": job.run.dag_id, "TASK_ID": job.task_id, "DAG_RUN_ID": job.run.run_id}
        identity |= {"TRY_NUMBER": str(job.try_number), "DAG_OWNER": self.owner}
        if "ts" in context:
            identity |= {"LOGICAL_DATE": context["ts"], "EXECUTION_DATE": context["ts"]}
        return {
            **inherited,
            **{name: str(value) for name, value in (self.env or {}).items()},
            **{f"AIRFLOW_CTX_{name}": value for name, value in identity.items()},
            **self._template_values,
        }

    async def _follow_output(self, process: ChildProcess) -> str:
        """Log each line until the output ends, and give the last."""
        assert process.stdout is not None
        last, unfinished = "", bytearray()
        async for chunk in process.stdout:
            unfinished += chunk
            end = (
                unfinished.rfind(b"\n", -len(chunk)) if len(unfinished) < _MAX_LINE_BYTES else len(unfinished)
            )
            if end >= 0:
                last = self._log(unfinished[:end])
                del unfinished[: end + 1]
        return self._log(unfinished) if unfinished else last

    def _log(self, lines: bytearray) -> str:
        text = lines.decode(self.output_encoding, errors="backslashreplace")
        get_current_context().channel.log(f"{text}\n")
        return text.rpartition("\n")[2].rstrip()


class BashOperator(BashMixin):
    """Runs a command, a script or a `.sh` template file. Its result is the last line of output.

    A template expression is passed as text, wherever it stands. Add `| safe` to splice it in as code.
    """

    template_fields: Any = ("bash_command", "env", "cwd")

    def __init__(self, *, bash_command: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bash_command = bash_command

    def render_field(self, name: str, context: Context) -> None:
        if name == "bash_command":
            self.bash_command = self.render_command(self.bash_command, context)
        else:
            super().render_field(name, context)

    async def execute(self, context: Context) -> Any:
        return await self.run_command(self.bash_command, context)


class BashTask(BashMixin, PythonOperator):
    """@task.bash: the function returns the command, which is then rendered and run."""

    template_fields: Any = (*PythonOperator.template_fields, "env", "cwd")

    def conclude(self, command: Any) -> Any:
        context = get_current_context()
        context.guard_outside_text()
        return settle(self.run_command(self.render_command(command, context), context))
