"""Makes the run for one slot of a schedule, whether the scheduler or a backfill wants it."""

from typing import TYPE_CHECKING

from downwind.core.records import Run, RunInfo
from downwind.core.schedule import ScheduleSpec
from downwind.runtime.times import iso
from downwind.schedules.asking import Slot

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

SCHEDULED, BACKFILL, ASSET_TRIGGERED = "scheduled", "backfill", "asset_triggered"
CATCH_UP_RUNS = 16
"""How many runs a catch-up or a backfill has under way at once, unless it is given a limit."""


def slot_ids(spec: ScheduleSpec, slot: Slot) -> dict[str, str]:
    """The ids that its run may have, by run type. Whoever creates it holds the turn of the scheduled one."""
    when = iso(slot.run_after if spec.ids_by_run_after else slot.start)
    return {SCHEDULED: f"{SCHEDULED}__{when}", BACKFILL: f"{BACKFILL}__{when}"}


def create_slot_run(
    leader: "Leader", dag_id: str, slot: Slot, run_type: str, run_id: str, conf: str = ""
) -> Run:
    key, now = next(leader.runs.keys), leader.clock.now()
    info = RunInfo(key, dag_id, run_id, now, slot.run_after, run_type, conf, slot.start, slot.interval)
    leader.writer.nudge()
    return leader.machine.create_run(info, leader.catalog.graph(dag_id))
