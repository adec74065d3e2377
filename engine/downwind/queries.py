"""The commands and questions that the CLI, the REST API and the web UI are built on, with their answers.

Pass one to `call` on an Engine or a connection: `await engine.call(ListRuns("orders", states=["failed"]))`.
"""

from downwind.core.plan import GroupSpec, ParamSpec, Plan, TaskSpec
from downwind.runtime.monitor import GetHistory, GetMetrics
from downwind.runtime.queries.grid import Cell, GetGrid, GetGridColumn, Grid, GridColumn
from downwind.runtime.queries.instances import DescribeInstance, InstanceSummary, ListInstances
from downwind.runtime.queries.outputs import ListXComs, LogPage, ReadLog, RenderFields, XCom
from downwind.runtime.queries.paging import MAX_PAGE, Page
from downwind.runtime.queries.runs import DescribeRun, ListRuns, RunSummary
from downwind.runtime.queries.settings import (
    ConnectionSummary,
    InstanceRef,
    ListConnections,
    ListPools,
    ListVariables,
    PoolSummary,
    VariableSummary,
)
from downwind.telemetry.history import Sample

__all__ = [
    "MAX_PAGE",
    "Cell",
    "ConnectionSummary",
    "DescribeInstance",
    "DescribeRun",
    "GetGrid",
    "GetGridColumn",
    "GetHistory",
    "GetMetrics",
    "Grid",
    "GridColumn",
    "GroupSpec",
    "InstanceRef",
    "InstanceSummary",
    "ListConnections",
    "ListInstances",
    "ListPools",
    "ListRuns",
    "ListVariables",
    "ListXComs",
    "LogPage",
    "Page",
    "ParamSpec",
    "Plan",
    "PoolSummary",
    "ReadLog",
    "RenderFields",
    "RunSummary",
    "Sample",
    "TaskSpec",
    "VariableSummary",
    "XCom",
]
