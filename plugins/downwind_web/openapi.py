"""The OpenAPI description of the endpoints."""

import inspect
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.responses import Response

from downwind_web.endpoints import Endpoint

_REFERENCE = "#/components/schemas/{name}"


class Problem(msgspec.Struct):
    detail: str


def describe(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    types: list[Any] = [Problem]
    for endpoint in endpoints:
        types += endpoint.body, Any if endpoint.returns is Response else endpoint.returns
        types += [field.type for field in msgspec.structs.fields(endpoint.arguments)]
    described, components = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    schemas = iter(described)
    problem = {"description": "What is wrong, and how to put it right.", **_json(next(schemas))}
    paths: dict[str, dict[str, Any]] = {}
    names: Counter[str] = Counter()
    for endpoint in endpoints:
        body, answer = next(schemas), next(schemas)
        content = {} if endpoint.status == 204 else _json(answer)
        if endpoint.returns is Response:
            content = {"content": {"text/plain": {}}}
        fields = msgspec.structs.fields(endpoint.arguments)
        name = endpoint.handler.__name__
        names[name] += 1  # a handler may serve a short path and a long one
        operation = paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = {
            "operationId": name if names[name] == 1 else f"{name}_{names[name]}",
            "tags": [endpoint.tag],
            "description": inspect.getdoc(endpoint.handler) or "",
            "parameters": [_parameter(endpoint, field, next(schemas)) for field in fields],
            "responses": {
                str(endpoint.status): {"description": "Done.", **content},
                "4XX": problem,
                "503": problem,
            },
        }
        if endpoint.body is not None:
            operation["requestBody"] = {"required": True, **_json(body)}
    return {
        "openapi": "3.1.0",
        "info": {"title": "downwind", "version": version("downwind")},
        "servers": [{"url": "."}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _parameter(endpoint: Endpoint, field: msgspec.structs.FieldInfo, schema: dict[str, Any]) -> Any:
    if field.default is None:  # a query has no way to say null
        schema = next(option for option in schema["anyOf"] if option != {"type": "null"})
    elif not field.required:
        schema = schema | {"default": field.default}
    place = "path" if field.name in endpoint.in_path else "query"
    return {"name": field.name, "in": place, "required": field.required, "schema": schema}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
