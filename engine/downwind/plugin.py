"""What sensors, operators, executors and stores are built on, beside the names in `downwind` itself."""

from downwind.authoring.exceptions import Suspend
from downwind.authoring.execution import failure_of, run_job, run_job_blocking
from downwind.authoring.output import capture_logging, capture_printing, declared_secrets
from downwind.authoring.scope import settle, then
from downwind.core.jobs import Channel, Job
from downwind.core.outcomes import Deferred, Failed, Outcome, Skipped, Succeeded, Wait, Wake
from downwind.loading.source import DagSource
from downwind.runtime.children import ChildProcess, child_process
from downwind.runtime.executors import Executor
from downwind.store import codec
from downwind.store.protocol import Store

__all__ = [
    "Channel",
    "ChildProcess",
    "DagSource",
    "Deferred",
    "Executor",
    "Failed",
    "Job",
    "Outcome",
    "Skipped",
    "Store",
    "Succeeded",
    "Suspend",
    "Wait",
    "Wake",
    "capture_logging",
    "capture_printing",
    "child_process",
    "codec",
    "declared_secrets",
    "failure_of",
    "run_job",
    "run_job_blocking",
    "settle",
    "then",
]
