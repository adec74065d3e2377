"""The statements that delete runs. A run disappears in one commit; what it leaves is swept up in slices."""

from collections.abc import Sequence

from downwind.store.protocol import Delete, Insert, Query, Table, Write

TABLES_OF_A_RUN = {
    "task_instances": "run_key, task_id, map_index",
    "tries": "run_key, task_id, map_index, try_number",
    "xcoms": "run_key, task_id, map_index, name",
    "child_runs": "run_key, task_id, map_index, generation, ordinal",
    "consumed_events": "run_key, asset",
    "missed_deadlines": "run_key, name",
}
"""With their primary keys. Not `callbacks` and `backfill_runs`, which no run that can be deleted is in."""

_SLICE = 5000
_RUN_KEYS = Table("runs", ("run_key",), 1)
_DELETED = Table("deleted_runs", ("run_key",), 1)
_OF_DELETED = "WHERE run_key IN (SELECT run_key FROM deleted_runs)"

DELETED_KEYS = Query("SELECT run_key FROM deleted_runs")
ANYTHING_LEFT = Query(
    " UNION ALL ".join(f"SELECT 1 FROM {table} {_OF_DELETED}" for table in TABLES_OF_A_RUN) + " LIMIT 1"
)
ONE_SLICE = [
    Query(f"DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} {_OF_DELETED} LIMIT {_SLICE})")
    for table, key in TABLES_OF_A_RUN.items()
]


def delete(run_keys: Sequence[int]) -> list[Write]:
    keys = [(key,) for key in run_keys]
    return [Delete(_RUN_KEYS, keys), Insert(_DELETED, keys), *ONE_SLICE]


def forget(run_keys: Sequence[int]) -> Write:
    return Delete(_DELETED, [(key,) for key in run_keys])
