"""Makes an HTTP request, through the client and the limits that HTTP sensors use."""

import asyncio
from collections.abc import Callable, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any

from downwind import AirflowException, Context
from downwind_sensors.http_request import DEFAULT_CONNECTION, HttpMixin, call_with_response

if TYPE_CHECKING:
    import httpx

_PATIENT_RETRIES = 3
_LONGEST_PATIENCE_SECONDS = 60.0


class HttpOperator(HttpMixin):
    """Its result is the response's text, or what `response_filter` makes of the response.

    Args:
        endpoint: A path on the connection, or a whole URL.
        data: The body, as text, bytes or a form. For GET and HEAD, the query.
        pagination_function: Given a response, returns the `endpoint`, `data`, `headers` or `request_kwargs`
            of the next page, or None. The check and the filter are then given a list of responses.
        response_check: Fails the try unless it returns something true.
        extra_options: Limits and TLS settings, as for `HttpSensor`.
        request_kwargs: `json` for a JSON body, and `params` for a query.
        deferrable: Makes no difference: a request takes a coroutine and no thread.
    """

    template_fields: Any = ("endpoint", "data", "headers", "http_conn_id", "request_kwargs")

    def __init__(
        self,
        *,
        endpoint: str | None = None,
        method: str = "POST",
        data: Any = None,
        headers: Mapping[str, Any] | None = None,
        pagination_function: Callable[..., Any] | None = None,
        response_check: Callable[..., Any] | None = None,
        response_filter: Callable[..., Any] | None = None,
        extra_options: Mapping[str, Any] | None = None,
        request_kwargs: Mapping[str, Any] | None = None,
        http_conn_id: str = DEFAULT_CONNECTION,
        log_response: bool = False,
        deferrable: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.endpoint, self.http_conn_id, self.method, self.headers = endpoint, http_conn_id, method, headers
        self.data, self.request_kwargs = data, dict(request_kwargs or {})
        self.pagination_function = pagination_function
        self.response_check, self.response_filter = response_check, response_filter
        self.extra_options = extra_options or {}
        self.log_response = log_response

    async def execute(self, context: Context) -> Any:
        pages = [await self._fetch(context)]
        while self.pagination_function and (
            changes := await call_with_response(self.pagination_function, pages[-1], context)
        ):
            pages.append(await self._changed(changes)._fetch(context))
        response = pages if self.pagination_function else pages[0]
        if self.response_check and not await call_with_response(self.response_check, response, context):
            raise AirflowException(f"The response to {self.request_name} did not pass response_check.")
        if self.response_filter:
            return await call_with_response(self.response_filter, response, context)
        return [page.text for page in pages] if self.pagination_function else pages[0].text

    def _changed(self, changes: Mapping[str, Any]) -> "HttpOperator":
        following = copy(self)
        for name in ("endpoint", "data", "headers", "request_kwargs"):
            old, new = getattr(self, name), changes.get(name)
            if new is not None:
                merges = isinstance(old, Mapping) and isinstance(new, Mapping)
                setattr(following, name, {**old, **new} if merges else new)
        return following

    async def _fetch(self, context: Context) -> "httpx.Response":
        request, now = self.build_request(self.data), context.channel.now
        reply = await self.send(request, context)
        for _ in range(_PATIENT_RETRIES):
            pause = reply.retry_after(now()) if reply.asks_for_patience(now()) else None
            if pause is None or pause > _LONGEST_PATIENCE_SECONDS:
                break
            await asyncio.sleep(pause)
            reply = await self.send(request, context)
        response = self.response_of(reply)
        if self.log_response:
            self.log.info("%s", response.text)
        return response
