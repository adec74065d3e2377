"""The endpoints. Those under /api/v2 have the paths and fields of Airflow 3, where it has them."""

from downwind_web.api import (
    assets,
    connections,
    dags,
    instances,
    outputs,
    repair,
    runs,
    settings,
    status,
    ui,
    waits,
)

_TOPICS = (runs, waits, outputs, repair, instances, dags, settings, connections, assets, status, ui)

# Paths are tried in this order: triggers first, for speed, and `.../tries` before `.../{map_index}`.
ENDPOINTS = sorted(
    (endpoint for topic in _TOPICS for endpoint in topic.route.endpoints),
    key=lambda endpoint: endpoint.path.endswith("{map_index}"),
)
