"""Keeps downwind's state in PostgreSQL: `Engine("postgresql://user:password@host/database")`."""

from importlib.util import find_spec

from downwind import InvalidInput

if find_spec("asyncpg") is None:
    raise InvalidInput(
        "A store in PostgreSQL needs downwind's `postgres` extra. "
        'In downwind\'s source folder, run: pip install ".[postgres]"'
    )

from downwind_postgres.store import PostgresStore

__all__ = ["PostgresStore"]
