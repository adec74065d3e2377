"""Asks a DAG's timetable, wherever its code is."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from msgspec.structs import replace

from downwind.authoring.scheduling import CUSTOM
from downwind.core.errors import DagError, InvalidInput
from downwind.core.schedule import Interval
from downwind.loading.daemon import DaemonCall
from downwind.loading.source import DagSource
from downwind.schedules.asking import Slot, TimetableQuestion, answer_timetable
from downwind.schedules.timetables import BUILT_IN, NullTimetable

_ANSWER_SECONDS = 30.0


class Schedule:
    """One version of a DAG's schedule. Every method raises `DagError` if a user's timetable fails."""

    def __init__(self, source: DagSource) -> None:
        self._source = source
        self.spec = spec = source.plan.schedule
        self._built_in = BUILT_IN.get(spec.timetable, NullTimetable).from_plain(spec.arguments)

    def require_timetable(self) -> None:
        dag_id, spec = self._source.plan.dag_id, self.spec
        if spec.refusal:
            raise InvalidInput(f"DAG {dag_id!r} is not scheduled. {spec.refusal}")
        if not spec.timetable:
            runs = spec.summary or NullTimetable.description
            raise InvalidInput(f"DAG {dag_id!r} has no timetable: it runs {runs}. Give it a schedule.")

    async def after(self, last: Interval | None, now: float) -> Slot | None:
        spec = self.spec
        return await self._ask(TimetableQuestion(now, last, spec.earliest, spec.latest, spec.catchup))

    async def manual_interval(self, at: float) -> Interval:
        slot = await self._ask(TimetableQuestion(at, manual=True))
        return slot.interval if slot else (at, at)

    async def upcoming(self, last: Interval | None, now: float) -> AsyncIterator[Slot]:
        """The runs to come, if each is made on time."""
        while slot := await self.after(last, now):
            yield slot
            last, now = slot.interval, max(now, slot.run_after)

    async def between(
        self, earliest: float, latest: float, now: float, last: Interval | None = None
    ) -> AsyncIterator[Slot]:
        """The runs in a range of dates that are due by `now`, whatever the DAG's own dates are."""
        question = TimetableQuestion(now, last, earliest, latest, catchup=True)
        while (slot := await self._ask(question)) and slot.run_after <= now and slot.start <= latest:
            yield slot
            question = replace(question, last=slot.interval)

    async def _ask(self, question: TimetableQuestion) -> Slot | None:
        if self.spec.timetable != CUSTOM:
            return answer_timetable(self._built_in, question)
        source = self._source
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                if source.ask_timetable:
                    return await source.ask_timetable(question)
                assert source.dag is not None
                with DaemonCall(partial(answer_timetable, source.dag.timetable, question)) as call:
                    return await call.result
        except Exception as error:
            why = f"no answer in {_ANSWER_SECONDS:g} s" if type(error) is TimeoutError else repr(error)
            raise DagError(f"The timetable of DAG {source.plan.dag_id!r} failed: {why}") from error
