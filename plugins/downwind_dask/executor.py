"""The executor itself, which keeps a session with the cluster and says when it has none."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import Any
from uuid import uuid4

import anyio
import dask.config
from distributed import Client

from downwind import DagError, InvalidInput
from downwind.plugin import Channel, DagSource, Job, Outcome
from downwind.remote import RemoteJobs
from downwind_dask.exchange import Exchange
from downwind_dask.line import Line
from downwind_dask.session import Session

_CONNECT_SECONDS = 3.0
_RETRY_SECONDS = 1.0
_PULSE_SECONDS = 2.0
_SILENCE_SECONDS = 10.0
_AHEAD = 256
"""How many more tries are sent than the cluster has threads, so that none of those waits for the engine."""


class DaskExecutor:
    """Runs task bodies on a Dask cluster.

    Args:
        cluster: A scheduler's address, a `Cluster` or a `Client`, which stays yours to close. By default
            it is Dask's own setting `scheduler-address` (DASK_SCHEDULER_ADDRESS).
        capacity: How many tries are on the cluster at once. By default it follows the cluster's size.
        options: For the executor's own `distributed.Client`, such as `security` or `scheduler_file`.
    """

    def __init__(self, cluster: Any = None, *, capacity: int | None = None, **options: Any) -> None:
        if capacity is not None and (type(capacity) is not int or capacity < 1):
            raise InvalidInput(f"capacity must be a whole number from 1 up, not {capacity!r}.")
        if cluster is None and "scheduler_file" not in options:
            cluster = dask.config.get("scheduler-address", None)
            if not cluster:
                raise DagError(
                    'The executor "dask" has no cluster. Set DASK_SCHEDULER_ADDRESS, or pass one: '
                    'Engine(executors={"dask": DaskExecutor("tcp://host:8786")}).'
                )
        self.capacity = capacity or _AHEAD
        self._follows_size = capacity is None
        self._cluster = cluster
        self._options = options
        self._jobs = RemoteJobs()
        self._session: Session | None = None
        self._keeper: asyncio.Task[None] | None = None

    def connect(self, report: Callable[[str], None]) -> None:
        self._connected = asyncio.Event()
        self._keeper = asyncio.create_task(self._keep(report), name="downwind-dask", context=Context())

    async def run(self, job: Job, source: DagSource, channel: Channel) -> Outcome:
        remote, outcome = self._jobs.prepare(job, source, channel), None
        channel.awaiting_worker()
        while outcome is None:
            while not (self._session and self._session.line.is_open):
                self._connected.clear()
                await self._connected.wait()
            outcome = await self._session.run(job, source.specs[job.task_id], remote, channel)
        return outcome

    async def aclose(self) -> None:
        while self._keeper and self._keeper.cancel():  # Dask's client swallows a cancellation at times
            await asyncio.wait([self._keeper], timeout=_RETRY_SECONDS)

    async def _keep(self, report: Callable[[str], None]) -> None:
        while True:
            client, where = None, ""
            try:
                address, options = self._whereabouts()
                where = f" at {address or options['scheduler_file']}"
                client = Client(address, asynchronous=True, set_as_default=False, **options)
                await self._hold_session(client, report)
            except Exception as error:
                report(f"Dask's scheduler{where} is out of reach. {_explain(error)}")
            else:
                report(f"The connection to Dask's scheduler{where} was lost.")
                # The client tries to reconnect for this long, and logs a traceback if it is closed meanwhile.
                await asyncio.sleep(_CONNECT_SECONDS + _RETRY_SECONDS)
            finally:
                self._session = None
                if client:
                    with suppress(Exception):
                        await client.close(timeout=_CONNECT_SECONDS)
            await asyncio.sleep(_RETRY_SECONDS)

    def _whereabouts(self) -> tuple[str | None, dict[str, Any]]:
        """The executor always has a client of its own, since a given one may belong to another loop."""
        cluster = self._cluster
        options = {"timeout": _CONNECT_SECONDS, "name": "downwind", **self._options}
        if cluster is None or isinstance(cluster, str):
            return cluster, options
        address = (
            getattr(cluster.scheduler, "address", "")
            if isinstance(cluster, Client)
            else cluster.scheduler_address
        )
        return address or "(closed)", {"security": getattr(cluster, "security", None), **options}

    async def _hold_session(self, client: Client, report: Callable[[str], None]) -> None:
        name = uuid4().hex[:12]
        async with asyncio.timeout(_SILENCE_SECONDS):
            await client
            await client.register_plugin(Exchange())
            assert client.scheduler is not None
            line = await Line.open(str(client.scheduler.address), client.connection_args, session=name)
        session = Session(client, line, name)
        async with anyio.create_task_group() as group:
            group.start_soon(self._watch, session, report)
            await session.listen()
            group.cancel_scope.cancel()

    async def _watch(self, session: Session, report: Callable[[str], None]) -> None:
        while True:
            pulse = session.take_pulse()
            if not (await asyncio.wait([pulse], timeout=_SILENCE_SECONDS))[0]:
                report(f"Dask's scheduler has not answered for {_SILENCE_SECONDS:g} s.")
            threads = await pulse
            if self._follows_size:
                self.capacity = threads + _AHEAD
            self._session = session
            self._connected.set()
            report("")
            await asyncio.sleep(_PULSE_SECONDS)


def _explain(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"It could not load downwind's plugin ({error}). Install downwind there and on the workers."
    return "It does not answer." if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
