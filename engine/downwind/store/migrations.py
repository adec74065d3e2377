"""The schema is the sum of its migrations: the SQL files in `schema/1`, `schema/2` and so on."""

from pathlib import Path

from downwind.core.errors import StoreError

SCHEMA = Path(__file__).with_name("schema")


def latest_version() -> int:
    return max(int(folder.name) for folder in SCHEMA.iterdir() if folder.name.isdigit())


def pending_scripts(version: int, store_name: str) -> list[str]:
    """The scripts that bring a store from `version` to the latest. Run them in one transaction."""
    latest = latest_version()
    if version > latest:
        raise StoreError(
            f"{store_name} was written by a newer downwind (schema {version}; this one knows up to "
            f"{latest}). Upgrade downwind, or use another store."
        )
    folders = (SCHEMA / str(number) for number in range(version + 1, latest + 1))
    return [file.read_text("utf-8") for folder in folders for file in sorted(folder.glob("*.sql"))]
