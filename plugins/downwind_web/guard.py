"""What every request must pass before anyone asks who it is from: its size, its Host and its Origin."""

import asyncio
import re
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import ip_address

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from downwind import InvalidInput

MAX_BODY_BYTES = 2 * 2**20
MAX_HEAD_BYTES = 64 * 2**10
_MAX_URL_BYTES = 16 * 2**10
_BODY_SECONDS = 30

_HOST = re.compile(r"(?:\[(?P<address>[0-9a-f:.]{2,45})\]|(?P<name>[a-z0-9._-]{1,253}))(?::[0-9]{1,5})?")


class Guard:
    def __init__(self, allowed_hosts: str | Iterable[str]) -> None:
        hosts = [allowed_hosts] if isinstance(allowed_hosts, str) else allowed_hosts
        self._allowed = {host.lower() for host in hosts}
        for host in self._allowed - {"*"}:
            if not _HOST.fullmatch(host):
                raise InvalidInput(f"An allowed host is a name such as 'ops.example.com', not {host!r}.")

    def check(self, request: Request) -> None:
        scope = request.scope
        if len(scope["path"]) + len(scope["query_string"]) > _MAX_URL_BYTES:
            raise HTTPException(414, f"The URL is longer than {_MAX_URL_BYTES:,} bytes.")
        if sum(len(name) + len(value) for name, value in scope["headers"]) > MAX_HEAD_BYTES:
            raise HTTPException(431, f"The headers are longer than {MAX_HEAD_BYTES:,} bytes.")
        host = request.headers.get("host", "").lower()
        if not self._is_ours(host):
            raise HTTPException(
                400,
                f"This server does not answer to the name {host[:100]!r}. If it should, add that name "
                "with `downwind serve --allow-host`, or to `allowed_hosts` of a mounted app.",
            )
        origin = request.headers.get("origin")
        if origin is not None and (site := origin.lower().partition("://")[2]) != host:
            # A proxy may have replaced the Host, but then the public name is one of those listed.
            if site == "*" or site not in self._allowed:
                raise HTTPException(403, f"Pages from {origin[:100]!r} may not use this server.")
        elif origin is None and _is_embedded_elsewhere(request):
            raise HTTPException(403, "Pages from other sites may link to this server, but not use it.")

    def _is_ours(self, host: str) -> bool:
        match = _HOST.fullmatch(host)
        if match is None:
            return False
        name = match["address"] or match["name"]
        # Only a name can be pointed at this server by someone else, so any bare address is safe.
        return name == "localhost" or not self._allowed.isdisjoint((name, host, "*")) or _is_address(name)


def _is_embedded_elsewhere(request: Request) -> bool:
    """Images and scripts are fetched with cookies but without an Origin."""
    headers = request.headers
    is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return is_foreign and headers.get("sec-fetch-mode") != "navigate"


@lru_cache(maxsize=64)
def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


async def read_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytearray:
    body, declared = bytearray(), request.headers.get("content-length", "")
    too_large = declared.isdecimal() and (len(declared) > 18 or int(declared) > limit)
    try:
        if not too_large:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > limit:
                        break
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive within {_BODY_SECONDS} seconds.") from None
    if too_large or len(body) > limit:
        raise HTTPException(413, f"The body is longer than {limit:,} bytes.")
    return body
