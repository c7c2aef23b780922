"""OpenAPI, AsyncAPI and JSON Schema documents, generated from the types that the gateway itself uses."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any, get_args

from msgspec import json

from berth.shared.client import api
from berth.shared.events import Event
from berth.shared.events.base import Service

Json = dict[str, Any]

_CALLS = (*api.WRITES, *api.READS)
_COMPONENTS = "#/components/schemas/{name}"
_STAMP = {
    "seq": {"type": "integer", "minimum": 1},
    "time": {"type": "string", "format": "date-time"},
    "service": {"enum": list(Service)},
    "by": {"type": "string", "description": "Who caused it: a client's credential, or else the service."},
    "trace": {"type": "string", "description": "A trace id."},
}
_WRITE_HEADERS = {
    api.REQUEST_ID: "Requests with the same value and the same body are one request.",
    api.USER: "Who is behind the credential. It goes into `by`.",
    "traceparent": "W3C trace context.",
}


@cache
def json_schemas() -> Json:
    """Validates an event as `berth log` prints it. `$defs` has every other message."""
    template = "#/$defs/{name}"
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$ref": template.format(name="Event"),
        "$defs": _schemas(template)[1],
    }


@cache
def openapi() -> Json:
    schema_of, schemas = _schemas(_COMPONENTS)
    paths = {call.path: _http_methods(call, schema_of, schemas) for call in _CALLS}
    pages = {"description": "Each is a page, as /api/v1/events gives it.", "content": {"text/event-stream": {}}}
    parameters = paths[api.EVENTS.path]["get"]["parameters"]
    paths["/api/v1/stream"] = {
        "get": {"summary": "Server-sent events.", "parameters": parameters, "responses": {"200": pages}}
    }
    return {
        "openapi": "3.1.0",
        "info": _info(),
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


@cache
def asyncapi() -> Json:
    """From the gateway's side: it receives requests, and sends events."""
    schema_of, schemas = _schemas(_COMPONENTS)
    events = {"type": "array", "items": {"$ref": _COMPONENTS.format(name="Event")}}
    channels: Json = {
        "feed": {
            "address": "berth.events.{service}",
            "parameters": {"service": {"enum": list(Service)}},
            "messages": {"events": {"payload": {"type": "object", "properties": {"events": events}}}},
        }
    }
    operations: Json = {"feed": {"action": "send", "channel": {"$ref": "#/channels/feed"}}}
    for call in _CALLS:
        request: Json = {"payload": schema_of[call.request]}
        if call.writes:
            headers = {name: {"type": "string", "description": meaning} for name, meaning in _WRITE_HEADERS.items()}
            request["headers"] = {"type": "object", "properties": headers}
        replies = {"answer": {"payload": schema_of[call.reply]}, "refusal": {"payload": schema_of[api.Refusal]}}
        channels[call.name] = {"address": call.route.subject, "messages": {"request": request}}
        channels[f"{call.name}Reply"] = {"address": None, "messages": replies}
        operations[call.name] = {
            "action": "receive",
            "summary": call.summary,
            "channel": {"$ref": f"#/channels/{call.name}"},
            "reply": {"channel": {"$ref": f"#/channels/{call.name}Reply"}},
        }
    return {
        "asyncapi": "3.0.0",
        "info": _info(),
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": operations,
        "components": {"schemas": _in_draft_7(schemas)},
    }


DOCUMENTS: dict[str, Callable[[], Json]] = {"openapi": openapi, "asyncapi": asyncapi, "schemas": json_schemas}


def _info() -> Json:
    return {"title": "Berth", "version": version("berth-scheduler")}


def _schemas(template: str) -> tuple[dict[Any, Json], Json]:
    """The schema of each message's type, and the components that those refer to."""
    kinds = [*get_args(Event), api.Refusal, *(kind for call in _CALLS for kind in (call.request, call.reply))]
    found, components = json.schema_components(kinds, ref_template=template)
    schema_of = dict(zip(kinds, found, strict=True))
    components["Event"] = {
        "type": "object",
        "properties": _STAMP,
        "required": ["seq", "type", "time", "service", "by"],
        "oneOf": [schema_of[kind] for kind in get_args(Event)],
    }
    components["Events"]["properties"]["events"]["items"] = {"$ref": template.format(name="Event")}
    return schema_of, components


def _in_draft_7(schema: Any) -> Any:
    """AsyncAPI's dialect spells a tuple differently, and has no place for OpenAPI's `discriminator`."""
    if isinstance(schema, list):
        return list(map(_in_draft_7, schema))
    if not isinstance(schema, dict):
        return schema
    names = {"prefixItems": "items", "items": "additionalItems"} if "prefixItems" in schema else {}
    return {names.get(key, key): _in_draft_7(value) for key, value in schema.items() if key != "discriminator"}


def _http_methods(call: api.Call[Any, Any], schema_of: dict[Any, Json], schemas: Json) -> Json:
    def body(kind: Any, description: str) -> Json:
        return {"description": description, "content": {"application/json": {"schema": schema_of[kind]}}}

    responses = {"200": body(call.reply, "The answer."), "default": body(api.Refusal, "A refusal.")}
    operation = {"summary": call.summary, "responses": responses}
    post = operation | {"operationId": call.name, "requestBody": body(call.request, "The request.")}
    if call.writes:
        headers = [
            {"name": name, "in": "header", "description": meaning, "schema": {"type": "string"}}
            for name, meaning in _WRITE_HEADERS.items()
        ]
        return {"post": post | {"parameters": headers}}
    query = schemas[call.request.__name__]
    fields = [
        {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
        for name, schema in query["properties"].items()
    ]
    return {"get": operation | {"operationId": f"get{call.name.title()}", "parameters": fields}, "post": post}
