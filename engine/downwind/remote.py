"""What plugins that run DAG code in other processes are built on. It is apart from `downwind.plugin`
because most programs never need to import it."""

from downwind.runtime.workers.code import Dialect
from downwind.runtime.workers.messages import Code
from downwind.runtime.workers.parsing import WorkerLoader

__all__ = ["Code", "Dialect", "WorkerLoader"]
