"""Health, version and metrics."""

from contextlib import suppress
from importlib.metadata import version

from msgspec import Struct
from starlette.responses import Response

from downwind import DownwindError, Engine, EngineStopped
from downwind.queries import CheckHealth, GetMetrics
from downwind_web.endpoints import Routes

route = Routes("Status", prefix="")

HEALTH_PATHS = ("/health", "/api/v2/monitor/health")
"""The only paths that need no credentials."""


class Status(Struct):
    status: str = "healthy"


class Health(Struct):
    metadatabase: Status
    scheduler: Status
    triggerer: Status


class Version(Struct):
    version: str
    git_version: None = None


@route("GET", HEALTH_PATHS[0])
async def check_health(engine: Engine) -> Status:
    """Status 200 while the engine runs and can commit, and 503 otherwise. It needs no credentials."""
    with suppress(DownwindError):  # whose words are not for strangers
        if await engine.call(CheckHealth()):
            return Status()
    raise EngineStopped("The engine is not healthy.")


@route("GET", HEALTH_PATHS[1])
async def get_health(engine: Engine) -> Health:
    """The same, in the shape that Airflow's clients read."""
    status = await check_health(engine)
    return Health(status, status, status)


@route("GET", "/api/v2/version")
async def get_version(engine: Engine) -> Version:
    return Version(version("downwind"))


@route("GET", "/metrics")
async def get_metrics(engine: Engine) -> Response:
    """The four signals, for Prometheus."""
    return Response(await engine.call(GetMetrics()), media_type="text/plain; version=0.0.4")
