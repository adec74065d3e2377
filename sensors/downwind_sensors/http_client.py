"""The HTTP client of sensors and operators. It lives in the engine, so its limits hold for them all.

httpx's own pool is quadratic in its connections and leaks them on cancellation. So each connection is
a transport of its own, leased from a stack for its host and thrown away after any error.
"""

import asyncio
import resource
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from time import monotonic
from urllib.request import getproxies, proxy_bypass

import httpx
from msgspec.structs import replace

from downwind_sensors.http_request import Reply, Request

_IDLE_SECONDS = 20.0
_MAX_REDIRECTS = 20
_SAFE_ELSEWHERE = ("accept", "accept-encoding", "content-type", "user-agent")
"""The only headers that follow a redirect to another origin, since any other may be a credential."""
_BODY_HEADERS = ("content-encoding", "content-length", "transfer-encoding")
_ONE_CONNECTION = httpx.Limits(max_connections=1, keepalive_expiry=_IDLE_SECONDS)


class _Refused(Exception):
    pass


class _Host:
    def __init__(self, url: httpx.URL, request: Request) -> None:
        self.turns = asyncio.Semaphore(request.max_connections)
        self.idle: list[tuple[float, httpx.AsyncHTTPTransport]] = []
        self.pacing = asyncio.Lock()
        self.next_start = 0.0
        self.users = 0
        self.proxy = None if proxy_bypass(url.netloc.decode()) else getproxies().get(url.scheme)


class Client:
    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._hosts: dict[object, _Host] = {}
        self._tls = cache(_tls_context)
        # Half of the process's descriptors at most, or the store and the host would run out.
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        quarter = min(descriptors if descriptors > 0 else 2**16, 2**16) // 4
        self._in_flight, self._idle_room = asyncio.Semaphore(quarter), quarter
        self._most_for_one_host = max(quarter // 2, 1)
        self._sweep: asyncio.TimerHandle | None = None
        self._closing: set[asyncio.Task[None]] = set()

    async def send(self, request: Request) -> Reply:
        """It never raises: a failure is a reply too."""
        try:
            async with asyncio.timeout(None) as deadline:
                return await self._follow(request, deadline)
        except TimeoutError:
            return Reply(error=f"got no whole response within {request.timeout:g} s")
        except _Refused as refusal:
            return Reply(error=str(refusal))
        except httpx.LocalProtocolError:  # its message would quote the header
            return Reply(error="has a header that HTTP does not allow")
        except Exception as error:
            return Reply(error=f"failed: {type(error).__name__}: {error}")

    async def aclose(self) -> None:
        if self._sweep:
            self._sweep.cancel()
        self._close_idle(monotonic())
        await asyncio.gather(*self._closing, return_exceptions=True)

    async def _follow(self, request: Request, deadline: asyncio.Timeout) -> Reply:
        for _ in range(_MAX_REDIRECTS):
            url = httpx.URL(request.url)
            async with self._lease(url, request) as transport:
                if deadline.when() is None:  # time in our own queue is not the server's fault
                    deadline.reschedule(asyncio.get_running_loop().time() + request.timeout)
                response, body = await _exchange(transport, url, request)
            if not (request.allow_redirects and response.has_redirect_location):
                headers = response.headers.multi_items()
                kept = [(name, value) for name, value in headers if name not in _BODY_HEADERS]
                return Reply(response.status_code, kept, body, request.url, request.check_response)
            request = _redirected(request, url, response)
        raise _Refused(f"was redirected more than {_MAX_REDIRECTS} times")

    @asynccontextmanager
    async def _lease(self, url: httpx.URL, request: Request) -> AsyncIterator[httpx.AsyncHTTPTransport]:
        key = (url.scheme, url.netloc, request.max_connections, request.rate, request.verify, request.cert)
        host = self._hosts.get(key)
        if host is None:
            slots = min(request.max_connections, self._most_for_one_host)
            host = self._hosts[key] = _Host(url, replace(request, max_connections=slots))
        host.users += 1
        try:
            async with host.turns:
                if request.rate:
                    async with host.pacing:
                        await asyncio.sleep(min(host.next_start - self._now(), 1 / request.rate))
                        host.next_start = self._now() + 1 / request.rate
                async with self._in_flight:
                    transport = self._take(host, request)
                    try:
                        yield transport
                    except BaseException:
                        self._close(transport)
                        raise
                    self._give_back(host, transport)
        finally:
            host.users -= 1
            self._sweep_later()

    def _take(self, host: _Host, request: Request) -> httpx.AsyncHTTPTransport:
        if host.idle:
            self._idle_room += 1
            return host.idle.pop()[1]
        tls = self._tls(request.verify, request.cert)
        return httpx.AsyncHTTPTransport(verify=tls, limits=_ONE_CONNECTION, proxy=host.proxy)

    def _give_back(self, host: _Host, transport: httpx.AsyncHTTPTransport) -> None:
        if self._idle_room:
            self._idle_room -= 1
            host.idle.append((monotonic(), transport))
        else:
            self._close(transport)

    def _close(self, transport: httpx.AsyncHTTPTransport) -> None:
        """In a task of its own, which the cancellation of a request does not cut short."""
        task = asyncio.create_task(transport.aclose())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    def _sweep_later(self) -> None:
        if self._sweep is None and self._hosts:
            self._sweep = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._swept)

    def _swept(self) -> None:
        self._sweep = None
        self._close_idle(monotonic() - _IDLE_SECONDS)
        self._sweep_later()

    def _close_idle(self, since: float) -> None:
        for key, host in list(self._hosts.items()):
            while host.idle and host.idle[0][0] <= since:
                self._idle_room += 1
                self._close(host.idle.pop(0)[1])
            if not host.idle and not host.users and host.next_start <= self._now():
                del self._hosts[key]


async def _exchange(
    transport: httpx.AsyncHTTPTransport, url: httpx.URL, request: Request
) -> tuple[httpx.Response, bytes]:
    outgoing = httpx.Request(request.method, url, headers=request.headers, content=request.body or None)
    response = await transport.handle_async_request(outgoing)
    body = bytearray()
    chunks = response.aiter_bytes()
    try:
        async for chunk in chunks:
            body += chunk
            if len(body) > request.max_bytes:
                raise _Refused(f"got a response of more than {request.max_bytes:,} bytes. Raise max_bytes")
    finally:
        await response.aclose()
    return response, bytes(body)


def _redirected(request: Request, url: httpx.URL, response: httpx.Response) -> Request:
    target = url.join(response.headers["location"])
    if (target.scheme, target.netloc) != (url.scheme, url.netloc):
        headers = tuple(header for header in request.headers if header[0] in _SAFE_ELSEWHERE)
        request = replace(request, headers=headers, cert=None)
    if response.status_code in (301, 302, 303) and request.method not in ("GET", "HEAD"):
        request = replace(request, method="GET", body=b"")
    return replace(request, url=str(target))


def _tls_context(verify: bool | str, cert: tuple[str, ...] | None) -> ssl.SSLContext:
    """Making one takes many milliseconds, so they are shared."""
    context = (
        httpx.create_ssl_context(verify)
        if isinstance(verify, bool)
        else ssl.create_default_context(cafile=verify)
    )
    if cert:
        context.load_cert_chain(*cert)
    return context
