"""The `downwind` command."""

import sys


def main() -> None:
    from downwind.cli.app import app
    from downwind.cli.terminal import inert
    from downwind.core.errors import DownwindError

    try:
        app(prog_name="downwind")
    except DownwindError as error:
        print(inert(f"downwind: {error}"), file=sys.stderr)
        sys.exit(2)
