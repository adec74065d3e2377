"""The endpoints. Those under /api/v2 have the paths and fields of Airflow 3, where it has them."""

from downwind_web.api import assets, dags, instances, outputs, repair, runs, settings, status, ui, waits

# Paths are tried in this order: triggers first, as they come fastest, and fixed words before map indexes.
ENDPOINTS = [
    endpoint
    for topic in (runs, waits, outputs, repair, instances, dags, settings, assets, status, ui)
    for endpoint in topic.route.endpoints
]
