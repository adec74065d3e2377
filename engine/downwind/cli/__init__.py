"""The `downwind` command."""

import sys


def main() -> None:
    from downwind.cli.app import app
    from downwind.core.errors import DownwindError

    try:
        app()
    except DownwindError as error:
        print(f"downwind: {error}", file=sys.stderr)
        sys.exit(2)
