"""Runs a Bash command."""

import signal
from collections.abc import Container
from typing import Any

from downwind import (
    AirflowException,
    AirflowSkipException,
    Context,
    PythonOperator,
    get_current_context,
)
from downwind.plugin import settle
from downwind_sensors.shell_task import ShellMixin


class BashMixin(ShellMixin):
    """What BashOperator and @task.bash share."""

    def __init__(
        self,
        *,
        skip_on_exit_code: int | Container[int] | None = 99,
        output_processor: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.skip_on_exit_code = (
            [skip_on_exit_code] if isinstance(skip_on_exit_code, int) else skip_on_exit_code or ()
        )
        self.output_processor = output_processor

    async def run_command(self, command: str, context: Context) -> Any:
        code, last_line = await self.run_script(command, context)
        if code in self.skip_on_exit_code:
            raise AirflowSkipException(f"The command exited with code {code}.")
        if code:
            name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
            how = f"was killed by {name}" if code < 0 else f"exited with code {code}"
            raise AirflowException(f"The command {how}. Its last output: {last_line[-500:] or '(none)'}")
        return self.output_processor(last_line) if self.output_processor else last_line


class BashOperator(BashMixin):
    """Runs a command, a script or a `.sh` template file. Its result is the last line of output.

    A template expression is passed as text, wherever it stands. Add `| safe` to splice it in as code.
    """

    template_fields: Any = ("bash_command", "env", "cwd")

    def __init__(self, *, bash_command: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bash_command = bash_command

    async def execute(self, context: Context) -> Any:
        return await self.run_command(self.bash_command, context)


class BashTask(BashMixin, PythonOperator):
    """@task.bash: the function returns the command, which is then rendered and run."""

    template_fields: Any = (*PythonOperator.template_fields, "env", "cwd")

    def conclude(self, command: Any) -> Any:
        context = get_current_context()
        context.guard_outside_text()
        return settle(self.run_command(self.render_command(command, context), context))
