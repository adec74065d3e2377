"""The engine's half of a remote job: what is sent with it, and the answers to what it asks."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from downwind.core import errors
from downwind.core.jobs import Channel, Job
from downwind.core.outcomes import Deferred, Failed, Outcome
from downwind.core.plan import IN_PROCESS, RETURN_KEY, TaskSpec
from downwind.loading.source import DagSource
from downwind.runtime.workers.code import code_of
from downwind.runtime.workers.keepsakes import unpickle
from downwind.runtime.workers.messages import Code, Done, Kept, Reply, Request, Run
from downwind.store.codec import storable_text

_MAX_UNASKED_CHARS = 4096


class Host(Protocol):
    """Whoever a worker's requests go to while it carries out one order."""

    def tell(self, method: str, arguments: tuple[Any, ...]) -> None: ...

    async def ask(self, method: str, arguments: tuple[Any, ...]) -> Any: ...


async def answer(host: Host, request: Request) -> Reply:
    try:
        return Reply(request.ticket, await host.ask(request.method, request.arguments))
    except Exception as error:
        return Reply(request.ticket, error=(type(error).__name__, storable_text(str(error))))


def value_of(reply: Reply) -> Any:
    if reply.error is None:
        return reply.value
    name, text = reply.error
    kind = getattr(errors, name, None)
    raise kind(text) if kind else errors.DownwindError(f"{name}: {text}")


class SettingsHost:
    """For code that runs outside any task, which can read variables and connections and no more."""

    def __init__(self, setting: Callable[[Any, str], str | None]) -> None:
        self._setting = setting

    def tell(self, method: str, arguments: tuple[Any, ...]) -> None:
        pass

    async def ask(self, method: str, arguments: tuple[Any, ...]) -> Any:
        return self._setting(method, *arguments)


class RemoteJob:
    """The `Host` of one job."""

    def __init__(self, job: Job, source: DagSource, channel: Channel, code: Code) -> None:
        self.code = code
        self._job = job
        self._source = source
        self._channel = channel

    def order(self) -> Run:
        job, spec = self._job, self._source.specs.get(self._job.task_id)
        kept = job.memo if type(job.memo) is Kept else None
        sent = job if job.memo is None else replace(job, memo=None)
        if spec is None or job.callback or job.probe:
            return Run(0, sent, [], kept)
        wants_exception = "failure" in spec.callbacks or "retry" in spec.callbacks
        return Run(0, sent, list(self._inputs(spec)) if spec.inputs else [], kept, wants_exception)

    def outcome(self, done: Done) -> Outcome:
        outcome = done.outcome
        if done.kept is None:
            return outcome
        if type(outcome) is Deferred:
            outcome.memo = done.kept
        elif type(outcome) is Failed:
            called_back_here = self._source.plan.callback_executor in IN_PROCESS
            outcome.exception = unpickle(done.kept) if called_back_here else done.kept
        return outcome

    def tell(self, method: str, arguments: tuple[Any, ...]) -> None:
        getattr(self._channel, method)(*arguments)

    async def ask(self, method: str, arguments: tuple[Any, ...]) -> Any:
        channel = self._channel
        if method == "call":
            import pickle

            return pickle.dumps(await channel.call(pickle.loads(*arguments)))
        if method in ("pull", "pull_mapped"):
            await channel.prefetch(*arguments[:2])
        return getattr(channel, method)(*arguments)

    def _inputs(self, spec: TaskSpec) -> Iterator[tuple[str, tuple[Any, ...], Any]]:
        """The small values that its arguments refer to, each of which would cost it a round trip."""
        index = self._job.map_index
        mapped_over = set(spec.length.sources()) if spec.length else ()
        for task_id, key in spec.inputs:
            asked: list[tuple[str, tuple[Any, ...]]] = [("pull", (task_id, key, -1))]
            if task_id in mapped_over and key == RETURN_KEY:
                asked = [("size", (task_id,)), ("item", (task_id, index))]
            elif spec.map_scope:
                asked.append(("pull", (task_id, key, index)))
            for method, arguments in asked:
                with suppress(errors.TaskError):  # it was only a guess
                    value = getattr(self._channel, method)(*arguments)
                    if not isinstance(value, str) or len(value) <= _MAX_UNASKED_CHARS:
                        yield method, arguments, value


class RemoteJobs:
    """Makes jobs ready to leave the process, packing each DAG's code only once."""

    def __init__(self) -> None:
        self._codes: WeakKeyDictionary[DagSource, Code] = WeakKeyDictionary()

    def prepare(self, job: Job, source: DagSource, channel: Channel) -> RemoteJob:
        if source not in self._codes:
            self._codes[source] = code_of(source)
        return RemoteJob(job, source, channel, self._codes[source])
