"""Waits for a Bash command to succeed."""

from typing import Any

from downwind import AirflowFailException, BaseSensorOperator, Context
from downwind_sensors.shell_task import ShellMixin


class BashSensor(ShellMixin, BaseSensorOperator):
    """Runs a command until it exits with 0. Template expressions are passed as text, as in BashOperator.

    Args:
        retry_exit_code: The only code that means "not yet". Any other then fails the task for good.
    """

    template_fields: Any = ("bash_command", "env", "cwd")

    def __init__(self, *, bash_command: str, retry_exit_code: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bash_command = bash_command
        self.retry_exit_code = retry_exit_code

    async def poke(self, context: Context) -> bool:
        code, last_line = await self.run_script(self.bash_command, context)
        if code and self.retry_exit_code not in (None, code):
            raise AirflowFailException(
                f"The command exited with code {code}. Its last output: {last_line[-500:] or '(none)'}"
            )
        return code == 0
