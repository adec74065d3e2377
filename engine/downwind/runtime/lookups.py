"""Answers what tasks ask about other runs."""

from typing import TYPE_CHECKING

from downwind.core.errors import InvalidInput
from downwind.core.lookups import Lookup
from downwind.core.names import check_name
from downwind.core.plan import RETURN_KEY
from downwind.core.records import IN_XCOMS
from downwind.core.states import REMOVED
from downwind.runtime.command import Question
from downwind.runtime.queries.paging import Where
from downwind.store.protocol import Query, Row
from downwind.store.sql import placeholders

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

_RUN_COLUMNS = (
    "r.run_key, r.dag_id, r.run_id, r.created, r.run_after, r.run_type, r.conf, r.logical_date, "
    "r.interval_start, r.interval_end, r.state, r.started, r.ended"
)
_INSTANCES = f"runs AS r JOIN task_instances AS i ON i.run_key = r.run_key AND i.state <> '{REMOVED}'"
_OF_INSTANCE = "(x.run_key, x.task_id, x.map_index) = (i.run_key, i.task_id, i.map_index)"
_INSTANCE_ID = "r.dag_id, r.run_id, i.task_id, i.map_index"


class LookUp(Question[list[Row]]):
    lookup: Lookup

    async def apply(self, leader: "Leader") -> list[Row]:
        [found] = await leader.read(query_for(self.lookup))
        return found


def query_for(lookup: Lookup) -> Query:
    where = _conditions(lookup)
    runs = lookup.runs
    # The bare column has an index, which spares "the run before this one" a sort of the DAG's history.
    dated = runs.logical_dates or runs.since is not None or runs.until is not None
    order = "r.logical_date DESC" if dated else "coalesce(r.logical_date, r.run_after) DESC, r.run_key DESC"
    if lookup.kind == "runs":
        select = f"{_RUN_COLUMNS} FROM runs AS r"
    elif lookup.kind == "instances":
        select = f"{_INSTANCE_ID}, i.state, i.try_number, i.started, i.ended FROM {_INSTANCES}"
        order += ", i.task_id, i.map_index"
    else:
        if lookup.key == RETURN_KEY:  # a short result is kept with its instance
            inline = f"i.result NOT IN ('', '{IN_XCOMS}')"
            select = (
                f"{_INSTANCE_ID}, '{RETURN_KEY}', CASE WHEN {inline} THEN i.result ELSE x.value END "
                f"FROM {_INSTANCES} LEFT JOIN xcoms AS x ON {_OF_INSTANCE} AND x.name = '{RETURN_KEY}'"
            )
            where.add(f"({inline} OR x.value IS NOT NULL)")
        else:
            select = f"{_INSTANCE_ID}, x.name, x.value FROM {_INSTANCES} JOIN xcoms AS x ON {_OF_INSTANCE}"
            if lookup.key:
                check_name("An XCom's key", lookup.key, InvalidInput)
                where.add("x.name = ?", lookup.key)
        order += ", i.ended = 0 DESC, i.ended DESC"
    limit = "" if lookup.limit is None else f" LIMIT {lookup.limit:d}"
    return Query(f"SELECT {select} {where} ORDER BY {order}{limit}", where.parameters)


def _conditions(lookup: Lookup) -> Where:
    runs, where = lookup.runs, Where()
    for name in (*runs.dag_ids, *runs.run_ids, *runs.states, *runs.run_types, *lookup.task_ids):
        check_name("An id to look up", name, InvalidInput)
    for column, values in (
        ("r.dag_id", runs.dag_ids),
        ("r.run_id", runs.run_ids),
        ("r.state", runs.states),
        ("r.run_type", runs.run_types),
        ("r.logical_date", runs.logical_dates),
        ("i.task_id", lookup.task_ids),
    ):
        if values:
            where.add(f"{column} IN ({placeholders(values)})", *values)
    for term, bound in (("r.logical_date >= ?", runs.since), ("r.logical_date <= ?", runs.until)):
        if bound is not None:
            where.add(term, bound)
    return where
