"""The table of task logs, in portable SQL.

A log is a series of chunks. Each is keyed by `stop`, the number of characters that the try had written
by its end, so a reader can follow from any offset and can tell how much the cap has cut out.
"""

from downwind.store.protocol import RowWrite, Table

HEAD_CHARS = 2 * 2**20
TAIL_CHARS = 8 * 2**20
"""A long log keeps its beginning and its end."""

LogKey = tuple[int, float, str, int, int]
"""As in `_KEY`. With the run's creation time, a reused run key never inherits another run's logs."""

_KEY = ("run_key", "created", "task_id", "map_index", "try_number")

SCHEMA = """
CREATE TABLE IF NOT EXISTS task_logs (
    run_key INTEGER NOT NULL,
    created REAL NOT NULL,
    task_id TEXT NOT NULL,
    map_index INTEGER NOT NULL,
    try_number INTEGER NOT NULL,
    stop INTEGER NOT NULL,
    chunk TEXT NOT NULL,
    PRIMARY KEY (run_key, created, task_id, map_index, try_number, stop)
)
"""
CHUNKS = Table("task_logs", (*_KEY, "stop", "chunk"), 6)
LOGS = Table("task_logs", _KEY, 5)
LOGS_OF_RUNS = Table("task_logs", ("run_key",), 1)

OF_LOG = " AND ".join(f"{column} = ?" for column in _KEY)
_GIVEN = [f"given.column{number}" for number in range(1, len(_KEY) + 1)]


def _is_given(alias: str) -> str:
    return " AND ".join(f"{alias}.{column} = {given}" for column, given in zip(_KEY, _GIVEN, strict=True))


_LENGTH = f"(SELECT coalesce(max(stop), 0) FROM task_logs AS whole WHERE {_is_given('whole')})"


class Append(RowWrite):
    """Add a chunk to each of some logs. A row's `stop` is counted from the present end of its log."""

    @staticmethod
    def sql(table: Table, rows: str) -> str:
        return (
            f"INSERT INTO task_logs SELECT {', '.join(_GIVEN)}, {_LENGTH} + given.column6, given.column7 "
            f"FROM ({rows}) AS given"
        )


class Trim(RowWrite):
    """Cut the middle out of those logs that are over the cap."""

    @staticmethod
    def sql(table: Table, rows: str) -> str:
        key = ", ".join(CHUNKS.key)
        return (
            f"DELETE FROM task_logs WHERE ({key}) IN (SELECT {key} FROM ({rows}) AS given "
            f"CROSS JOIN task_logs AS middle WHERE {_is_given('middle')} "
            f"AND middle.stop > {HEAD_CHARS} AND middle.stop <= {_LENGTH} - {TAIL_CHARS})"
        )
