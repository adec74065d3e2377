"""Prints text that came from outside, so that a terminal shows it rather than obeys it."""

import re
import sys
from contextlib import suppress

# C0 and C1 controls but for tab and newline, and the marks that reorder text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def echo(lines: str) -> None:
    """Show what a task has logged. A reader that has gone, as `head` does, must not fail the task."""
    with suppress(OSError, UnicodeEncodeError):
        sys.stdout.write(inert(f"{lines}\n"))
        sys.stdout.flush()
