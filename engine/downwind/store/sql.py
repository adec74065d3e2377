"""Pieces of portable SQL that many queries share."""

from collections.abc import Sequence, Sized
from typing import TypeVar

from downwind.store.protocol import Query, Row

T = TypeVar("T")

RUN_BY_ID = "dag_id = ? AND run_id = ?"
OF_RUN = f"run_key = (SELECT run_key FROM runs WHERE {RUN_BY_ID})"
OF_INSTANCE = "run_key = ? AND task_id = ? AND map_index = ?"


def placeholders(values: Sized) -> str:
    """For `IN (...)`. Only SQLite takes an empty list, so for no values it is NULL, which matches nothing."""
    return ",".join("?" * len(values)) or "NULL"


def values_of(columns: Sized, count: int) -> str:
    """A query for `count` rows that are given as parameters."""
    return "VALUES " + ",".join([f"({placeholders(columns)})"] * count)


def among(columns: Sequence[str], rows: Sequence[Row]) -> Query:
    """The condition that these columns hold one of these rows."""
    # Without the SELECT, SQLite would scan the table.
    wanted = f"SELECT * FROM ({values_of(columns, len(rows))}) AS wanted"
    return Query(f"({', '.join(columns)}) IN ({wanted})", [value for row in rows for value in row])


def padded(keys: list[T]) -> list[T]:
    """With the last repeated up to a power of two, so that look-ups have few statements to compile."""
    return keys + keys[-1:] * ((1 << (len(keys) - 1).bit_length()) - len(keys))
