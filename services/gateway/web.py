"""The gateway over HTTP. Others add their pages to the application, behind the same tokens."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import ValidationError, convert, json, structs

from berth.services.gateway.access import LIFETIME_SECONDS, SIGN_IN_PATH, Access, Role
from berth.services.gateway.calls import query_of, refusal_for, submission_of
from berth.services.gateway.intake import Submission
from berth.services.gateway.listening import HEALTH_PATHS
from berth.services.gateway.reads import Reads
from berth.services.gateway.specs import DOCUMENTS
from berth.shared.client import api
from berth.shared.client.errors import Refused, check_size
from berth.shared.errors import BadInput, Failure

Submit = Callable[[Submission], Awaitable[api.Receipt]]

_ACCESS = web.AppKey("access", Access)
_STATUS: dict[api.Code, int] = {
    "invalid": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "notFound": 404,
    "tooLarge": 413,
    "failed": 500,
    "unavailable": 503,
}
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}


def build_app(reads: Reads, access: Access, submit: Submit | None = None) -> web.Application:
    """Without `submit` it only reads."""
    app = web.Application(middlewares=[_guard])
    app[_ACCESS] = access
    app.router.add_get(SIGN_IN_PATH, _sign_in)
    app.router.add_get("/api/v1/stream", partial(_stream, reads))
    for call in api.CALLS.values():
        if not call.writes:
            app.router.add_post(call.path, partial(_read, reads, call))
        elif submit:
            app.router.add_post(call.path, partial(_write, submit, call))
    for call in api.READS:
        app.router.add_get(call.path, partial(_read, reads, call))
    for name, build in DOCUMENTS.items():
        app.router.add_get(f"/api/v1/{name}.json", partial(_document, build))
    return app


def respond(answer: object, status: int = 200) -> web.Response:
    return web.Response(body=json.encode(answer), status=status, content_type="application/json", headers=_HEADERS)


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Lets in those who show a token, and gives every error the same form."""
    try:
        if request.path not in (SIGN_IN_PATH, *HEALTH_PATHS) and _role(request) is None:
            raise Refused("unauthorized", "this needs a token: set BERTH_TOKEN to the one in Berth's data folder")
        return await handler(request)
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed):
        return _refuse(Refused("notFound", "there is no such call: /api/v1/openapi.json lists them"))
    except web.HTTPException:
        raise
    except Exception as error:
        return _refuse(error)


def _refuse(error: Exception) -> web.Response:
    refusal = refusal_for(error)
    response = respond(refusal, _STATUS[refusal.code])
    if refusal.code == "unauthorized":
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _role(request: web.Request) -> Role | None:
    access = request.app[_ACCESS]
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return access.role_of(token)
    return "reader" if access.honours("cookie", request.cookies.get(access.cookie_name, "")) else None


async def _sign_in(request: web.Request) -> web.Response:
    access = request.app[_ACCESS]
    if not access.honours("link", request.query.get("pass", "")):
        raise Refused("unauthorized", "this link has expired, or is not this Berth's: `berth ui` prints a new one")
    response = web.Response(status=303, headers=_HEADERS | {"Location": "/"})
    cookie, seconds = access.issue("cookie"), LIFETIME_SECONDS["cookie"]
    response.set_cookie(
        access.cookie_name, cookie, max_age=seconds, httponly=True, samesite="Lax", secure=request.secure
    )
    return response


async def _write(submit: Submit, call: api.Call[Any, Any], request: web.Request) -> web.Response:
    if _role(request) != "writer":
        raise Refused("forbidden", f"this token may only read, so it cannot {call.name}")
    return respond(await submit(submission_of(call, await _body(request, call), request.headers, "token")))


async def _read(reads: Reads, call: api.Call[Any, Any], request: web.Request) -> web.Response:
    query = query_of(call, await _body(request, call)) if request.method == "POST" else _query_in_url(request, call)
    return respond(await reads.answer(call, query))


async def _document(build: Callable[[], object], _: web.Request) -> web.Response:
    return respond(build())


async def _stream(reads: Reads, request: web.Request) -> web.StreamResponse:
    """Server-sent events. Each is a page, whose id a browser sends back when it reconnects."""
    resumed = {"after": seq} if (seq := request.headers.get("Last-Event-ID")) else {}
    query = _query_in_url(request, api.EVENTS, **resumed)
    page = await reads.events(structs.replace(query, wait=0))
    response = web.StreamResponse(headers=_HEADERS | {"Content-Type": "text/event-stream"})
    await response.prepare(request)
    with suppress(ConnectionError, Failure):  # The client has left, or will come back.
        while True:
            await response.write(b"id: %d\ndata: %b\n\n" % (page.after, json.encode(page)))
            page = await reads.events(structs.replace(query, after=page.after, wait=api.MAX_WAIT_SECONDS))
    return response


async def _body(request: web.Request, call: api.Call[Any, Any]) -> bytes:
    check_size(request.content_length or 0, call.max_bytes)
    body = bytearray()
    try:
        async for chunk in request.content.iter_any():
            body += chunk
            check_size(len(body), call.max_bytes)
    except (ConnectionError, web.RequestPayloadError):
        raise BadInput("the body of the request is broken") from None
    return bytes(body)


def _query_in_url(request: web.Request, call: api.Call[Any, Any], **overrides: str) -> Any:
    fields = {name: request.query.getall(name) if name == "types" else value for name, value in request.query.items()}
    try:
        return convert(fields | overrides, call.request, strict=False)
    except ValidationError as error:
        raise BadInput(f"not a request for {call.name}: {error}") from None
