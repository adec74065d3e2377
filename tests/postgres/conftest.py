import asyncio
from contextlib import suppress

import pytest


class Network:
    """A proxy in front of the server, which can lose what passes through it."""

    def __init__(self, server_port):
        self._server_port = server_port
        self._relays = set()
        self.is_up = True
        """While it is not, connections stay open and carry nothing."""
        self.cut_at_commit = None
        """Whether to cut "before" or "after" the server has the next COMMIT. It is told nothing."""

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self._port = self._listener.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def through(self, url):
        return url.replace(f":{self._server_port}/", f":{self._port}/")

    def _accept(self, *client):
        self._relays.add(asyncio.create_task(self._relay(*client)))

    async def _relay(self, from_client, to_client):
        try:
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._server_port)
            try:
                await asyncio.gather(
                    self._carry(from_client, to_server, to_client), self._carry(from_server, to_client, None)
                )
            finally:
                to_server.close()
        finally:
            to_client.close()

    async def _carry(self, reader, writer, back):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                if back and self.cut_at_commit and data.endswith(b"COMMIT\0"):
                    when, self.cut_at_commit = self.cut_at_commit, None
                    back.close()
                    if when == "after":
                        writer.write(data)
                        await asyncio.sleep(0.05)
                    return
                if self.is_up and not writer.is_closing():
                    writer.write(data)
        if self.is_up:
            writer.close()


@pytest.fixture
async def network(postgres):
    async with Network(postgres.port) as network:
        yield network


@pytest.fixture
def db(new_postgres_store):
    return new_postgres_store()
