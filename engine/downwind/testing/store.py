"""The store of a VirtualEngine."""

import asyncio
from collections.abc import Iterable
from typing import Any

from downwind.store.protocol import Query, Row, Store, Write


class FragileStore:
    """Wraps a Store, to tell when it is in use. It can lose its commits as a dying process does."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.is_cut_off = False
        self.calls = 0
        self.idle = asyncio.Event()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.store, name)

    async def commit(self, writes: Iterable[Write]) -> None:
        if not self.is_cut_off:
            with self:
                await self.store.commit(writes)

    async def read(self, *queries: Query) -> list[list[Row]]:
        with self:
            return await self.store.read(*queries)

    async def browse(self, *queries: Query) -> list[list[Row]]:
        with self:
            return await self.store.browse(*queries)

    def __enter__(self) -> None:
        self.calls += 1
        self.idle.clear()

    def __exit__(self, *_: object) -> None:
        self.calls -= 1
        if not self.calls:
            self.idle.set()
