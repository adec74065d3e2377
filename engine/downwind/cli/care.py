"""`downwind backup`, `restore`, `integrity` and `copy-store`."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

import typer

from downwind.cli.common import DEFAULT_DB, AsJson, Db, print_json
from downwind.store import care, copying
from downwind.store.opening import open_store


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file. Task logs go to FILE.logs.")],
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Copy the store as of one moment. An engine may be running."""
    written = care.backup(db, file)
    if as_json:
        print_json({"backup": str(written)}, sys.stdout)
    else:
        print(f"Backed up to {written}.")


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A backup.")],
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Put a backup in the store's place, and keep what was there. Stop its engines first."""
    kept = care.restore(file, db)
    if as_json:
        print_json({"store": db, "replaced": kept and str(kept)}, sys.stdout)
    else:
        print(f"Restored {db}." + (f" What it held is now in {kept}." if kept else ""))


def integrity(db: Db = DEFAULT_DB, as_json: AsJson = False) -> None:
    """Check the store's files and what they hold. An engine may be running. Damage exits with 1."""
    problems = care.check_integrity(db)
    if as_json:
        print_json({"ok": not problems, "problems": problems}, sys.stdout)
    else:
        print("\n".join([*problems, "Restore a backup."]) if problems else f"{db} is sound.")
    raise typer.Exit(bool(problems))


def copy_store(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A SQLite store. Stop its engines first.")],
    db: Db,
    as_json: AsJson = False,
) -> None:
    """Copy a SQLite store, with its task logs, into the empty store at --db, such as one in PostgreSQL."""
    rows = asyncio.run(copying.copy_store(file, open_store(db)))
    if as_json:
        print_json({"rows": rows}, sys.stdout)
    else:
        print(
            f"Copied {sum(rows.values()):,} rows, of {rows['runs']:,} runs. Start no engine on {file} again."
        )
