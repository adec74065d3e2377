"""The pytest plugin. pytest finds it through an entry point."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

from downwind.loading.collect import DagInput
from downwind.testing.engine import VirtualEngine

try:
    from pytest_asyncio import fixture
except ImportError:  # anyio's plugin, which is always there, runs plain async fixtures
    from pytest import fixture  # type: ignore[no-redef]


@fixture
async def virtual_engine() -> AsyncIterator[Callable[..., Awaitable[VirtualEngine]]]:
    """`engine = await virtual_engine(*dags, **options)` starts a VirtualEngine that lasts for the test."""
    async with AsyncExitStack() as engines:

        async def start(*dags: DagInput, **options: Any) -> VirtualEngine:
            return await engines.enter_async_context(VirtualEngine(dags, **options))

        yield start
