"""`downwind backup`, `restore`, `integrity` and `copy-store`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from downwind.cli.common import DEFAULT_DB, AsJson, Db
from downwind.cli.output import answer
from downwind.store import care, copying
from downwind.store.opening import open_store


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file. Task logs go to FILE.logs.")],
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Copy the store as of one moment. An engine may be running."""
    written = care.backup(db, file)
    answer({"backup": str(written)}, as_json, f"Backed up to {written}.")


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A backup.")],
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Put a backup in the store's place, and keep what was there. Stop its engines first."""
    kept = care.restore(file, db)
    answer(
        {"store": db, "replaced": kept and str(kept)},
        as_json,
        f"Restored {db}." + (f" What it held is now in {kept}." if kept else ""),
    )


def integrity(db: Db = DEFAULT_DB, as_json: AsJson = False) -> None:
    """Check the store's files and what they hold. An engine may be running. Damage exits with 1."""
    problems = care.check_integrity(db)
    answer(
        {"ok": not problems, "problems": problems},
        as_json,
        "\n".join([*problems, "Restore a backup."]) if problems else f"{db} is sound.",
    )
    raise typer.Exit(bool(problems))


def copy_store(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A SQLite store. Stop its engines first.")],
    db: Db,
    as_json: AsJson = False,
) -> None:
    """Copy a SQLite store, with its task logs, into the empty store at --db, such as one in PostgreSQL."""
    rows = asyncio.run(copying.copy_store(file, open_store(db)))
    copied = f"Copied {sum(rows.values()):,} rows, of {rows['runs']:,} runs."
    answer({"rows": rows}, as_json, f"{copied} Start no engine on {file} again.")
