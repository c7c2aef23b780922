"""What HTTP and NATS have in common: a call comes in as bytes and headers, and its answer goes out as bytes."""

import logging
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from msgspec import DecodeError, json

from berth.services.gateway.intake import Submission
from berth.shared.client import api
from berth.shared.client.errors import refusal_of
from berth.shared.errors import BadInput, Failure

log = logging.getLogger(__name__)

_LONGEST_NAME = 64


def submission_of(call: api.Call[Any, Any], body: bytes, headers: Mapping[str, str], credential: str) -> Submission:
    """`credential` names what let the client in."""
    named = {name.lower(): value for name, value in headers.items()}
    user = "".join(filter(str.isprintable, unquote(named.get(api.USER.lower(), ""))[:_LONGEST_NAME]))
    request_id = named.get(api.REQUEST_ID.lower()) or named.get("nats-msg-id", "")
    by = f"{credential} ({user})" if user else credential
    return Submission(call.name, body, by, ascii(request_id)[1:-1], ascii(named.get("traceparent", ""))[1:-1])


def query_of(call: api.Call[Any, Any], body: bytes) -> Any:
    try:
        return json.decode(body or b"{}", type=call.request)
    except (DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"not a request for {call.name}: {error}") from None


def refusal_for(error: Exception) -> api.Refusal:
    """A fault of Berth's own is logged, and the client is told no more than its type."""
    if isinstance(error, Failure):
        return refusal_of(error)
    log.error("a request failed", exc_info=error)
    return refusal_of(Failure(f"the gateway itself failed with {type(error).__name__}: its log has the traceback"))
