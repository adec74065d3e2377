"""Gives the engine's portable SQL the meaning that it has in SQLite."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from downwind.plugin import Query, Row, RowWrite, Table, Upsert, Write

Statement = tuple[str, Sequence[Any]]
ColumnTypes = Mapping[tuple[str, str], str]
"""By table and column."""

# With the "C" collation text sorts by code point, whatever the database's locale.
_TEXT = 'text COLLATE "C"'
_SCHEMA_WORDS = {"INTEGER": "bigint", "REAL": "float8", "TEXT": _TEXT, "WITHOUT ROWID": ""}
_PARAMETER_TYPES = ((int, "bigint"), (float, "float8"), (str, _TEXT))
_QUOTED = r"'[^']*'|--[^\n]*"
_SCHEMA_WORD = re.compile(rf"{_QUOTED}|\b(?:{'|'.join(_SCHEMA_WORDS)})\b")
_PARAMETER = re.compile(rf"{_QUOTED}|\?")

# A message to the server holds at most 1 GB, and encoding one holds up the loop.
_MAX_ROWS = 2000
_MAX_CHARS = 16 * 2**20


def schema_script(script: str) -> str:
    return _SCHEMA_WORD.sub(lambda word: _SCHEMA_WORDS.get(word[0], word[0]), script)


def query_statement(query: Query) -> Statement:
    sql = _with_typed_parameters(query.sql, tuple(map(type, query.parameters)))
    # The server refuses a NUL. No stored text has one, so such a value matches nothing, as NULL does.
    return sql, [None if isinstance(value, str) and "\0" in value else value for value in query.parameters]


def write_statements(write: Write, types: ColumnTypes) -> Iterator[Statement]:
    """Rows travel as one array for each column, so one statement serves any number of them."""
    if isinstance(write, Query):
        yield query_statement(write)
        return
    table, rows = write.table, write.rows
    if isinstance(write, Upsert):  # the server would refuse a key that came twice
        rows = list({row[: table.key_length]: row for row in rows}.values())
    kinds = tuple(types.get((table.name, column), "text") for column in table.columns)
    sql = _over_arrays(type(write), table, kinds)
    for start in range(0, len(rows), _MAX_ROWS):
        for columns in _as_columns(rows[start : start + _MAX_ROWS], kinds):
            yield sql, columns


def _as_columns(rows: Sequence[Row], kinds: tuple[str, ...]) -> Iterator[list[Row]]:
    columns = list(zip(*rows, strict=True))
    texts = (column for column, kind in zip(columns, kinds, strict=True) if kind == "text")
    if len(rows) == 1 or sum(sum(map(len, filter(None, column))) for column in texts) <= _MAX_CHARS:
        yield columns
    else:
        yield from _as_columns(rows[: len(rows) // 2], kinds)
        yield from _as_columns(rows[len(rows) // 2 :], kinds)


@lru_cache(maxsize=256)
def _over_arrays(write: type[RowWrite], table: Table, kinds: tuple[str, ...]) -> str:
    arrays = (f"unnest(${number}::{kind}[]) AS column{number}" for number, kind in enumerate(kinds, 1))
    return write.sql(table, f"SELECT {', '.join(arrays)}")


@lru_cache(maxsize=256)
def _with_typed_parameters(sql: str, classes: tuple[type, ...]) -> str:
    """Each takes its value's type. Left to guess, the server would read all of a VALUES list as text."""
    placeholders = (_placeholder(number, kind) for number, kind in enumerate(classes, 1))
    return _PARAMETER.sub(lambda found: next(placeholders) if found[0] == "?" else found[0], sql)


def _placeholder(number: int, kind: type) -> str:
    casts = (f"(${number}::{name})" for base, name in _PARAMETER_TYPES if issubclass(kind, base))
    return next(casts, f"${number}")
