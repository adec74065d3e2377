"""What sensors, operators, executors and stores are built on, beside the names in `downwind` itself."""

from downwind.authoring.exceptions import Suspend
from downwind.authoring.execution import failure_of, run_job, run_job_blocking
from downwind.authoring.output import capture_logging, capture_printing, declared_secrets
from downwind.authoring.scope import settle, then
from downwind.core.jobs import Channel, Job
from downwind.core.outcomes import Deferred, Failed, Outcome, Skipped, Succeeded, Wait, Wake
from downwind.loading.native import describe_import_error, import_dag_file
from downwind.loading.protocol import LoadedFile, Loader, LoaderOptions
from downwind.loading.source import DagFile, DagSource
from downwind.runtime.children import ChildProcess, child_process
from downwind.runtime.executors import Executor
from downwind.runtime.monitor import CountResponses
from downwind.store import codec
from downwind.store.protocol import Store

__all__ = [
    "Channel",
    "ChildProcess",
    "CountResponses",
    "DagFile",
    "DagSource",
    "Deferred",
    "Executor",
    "Failed",
    "Job",
    "LoadedFile",
    "Loader",
    "LoaderOptions",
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
    "describe_import_error",
    "failure_of",
    "import_dag_file",
    "run_job",
    "run_job_blocking",
    "settle",
    "then",
]
