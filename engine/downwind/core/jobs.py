"""What goes to an executor, and the back-channel that comes with it. Values in both are encoded."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from downwind.core.lookups import Lookup
from downwind.core.outcomes import Wait, Wake
from downwind.core.records import RunInfo

T = TypeVar("T")

RENDER = "render"
"""As a job's `callback`: call nothing, and give the task's rendered fields as the result."""


class Job(Struct, gc=False):
    """One call into a DAG's code: a try, the resumption of one, or its callbacks."""

    run: RunInfo
    run_started: float
    task_id: str = ""
    """Empty for the callbacks of a DAG."""
    map_index: int = -1
    try_number: int = 0
    max_tries: int = 0
    started: float = 0.0
    first_started: float = 0.0
    """When the first try since the last clear started."""
    generation: int = 0

    wait: Wait | None = None
    wake: Wake | None = None
    memo: Any = None
    """What the executor put in `Deferred.memo` or `Failed.exception`, unless there was a restart since."""

    probe: str = ""
    """What to call for the task's watcher, while the task stays deferred and holds no slot. A probe is a
    coroutine that may last for days, as a custom trigger does, so one process must run many at once."""

    callback: str = ""
    """The kind of callback to call instead of the body."""
    reason: str = ""
    ended: float = 0.0

    events: str = ""
    """The asset events that the run consumed."""


class Channel(Protocol):
    """A job's way back to the engine. The plain methods may be called from any thread."""

    @property
    def resources(self) -> Mapping[str, Any]: ...

    @property
    def engine(self) -> Any:
        """The engine's API over this channel: `TaskClient(self)`."""

    def call(self, command: Any) -> Awaitable[Any]:
        """Have the engine carry out a `Command`. Blocking code passes this to `block_on`."""

    def now(self) -> float:
        """The engine's time."""

    def pull(self, task_id: str, key: str, map_index: int) -> str | None:
        """One XCom of this run."""

    def pull_mapped(self, task_id: str, key: str) -> list[tuple[int, str]]:
        """The XComs of every member of a mapped task that has one, with their map indexes."""

    def size(self, task_id: str) -> int:
        """How many items a task gives to map over."""

    def item(self, task_id: str, index: int) -> str:
        """One of those items, without the cost of the rest."""

    def push(self, key: str, value: str) -> None: ...

    async def prefetch(self, task_id: str, key: str) -> None:
        """Load an XCom so that pulling it will not block."""

    def look_up(self, lookup: Lookup) -> list[tuple[Any, ...]]:
        """Read what is committed about any run. It blocks, as a pull from the store does."""

    def variable(self, key: str) -> str | None: ...

    def connection(self, conn_id: str) -> str | None: ...

    def set_variable(self, key: str, value: str | None) -> None: ...

    def awaiting_worker(self) -> None:
        """For the executor: the time from now until `got_worker` is not part of the execution timeout."""

    def got_worker(self) -> None: ...

    def log(self, text: str) -> None:
        """Add to the try's log. The text may be any piece of the output: part of a line, or many lines."""

    def mask_secret(self, secret: str) -> None:
        """Mask this in what the job logs from now on, and in its failure."""

    def block_on(self, awaitable: Awaitable[T]) -> T:
        """Await from blocking code. The awaitable is cancelled if the job is stopped."""

    async def in_thread(self, function: Callable[[], T]) -> T:
        """Run blocking code from async code. Even if cancelled, it returns only when that code has."""
