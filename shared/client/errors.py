"""How an error crosses from the gateway to its client."""

from collections.abc import Sequence

from msgspec import DecodeError, json

from berth.shared.bus import Unavailable
from berth.shared.client.api import Code, Refusal, Reply
from berth.shared.errors import BadInput, Failure, NotFound
from berth.shared.manifests.faults import Fault

MAX_FAULTS = 1000  # So that a refusal fits in one NATS message.


class Refused(Failure):
    """The gateway will not do it, and did none of it."""

    def __init__(self, code: Code, faults: Sequence[Fault] | str) -> None:
        self.code = code
        self.faults = [Fault(message=faults)] if isinstance(faults, str) else list(faults[:MAX_FAULTS])
        self.exit_status = 2 if code in ("invalid", "tooLarge") else 1
        super().__init__("\n".join(map(str, self.faults)))


_CODES: dict[type[Failure], Code] = {BadInput: "invalid", NotFound: "notFound", Unavailable: "unavailable"}


def refusal_of(failure: Failure) -> Refusal:
    if isinstance(failure, Refused):
        return Refusal(failure.faults, failure.code)
    codes = [code for kind, code in _CODES.items() if isinstance(failure, kind)]
    return Refusal([Fault(message=str(failure))], codes[0] if codes else "failed")


def decode_reply(body: bytes, kind: type[Reply]) -> Reply:
    """Raises the failure that a refusal stands for."""
    try:
        if not body.startswith(b'{"errors"'):
            return json.decode(body, type=kind)
        refusal = json.decode(body, type=Refusal)
    except DecodeError as error:
        raise Failure(f"the answer is not one of Berth's: {error}") from None
    refused = Refused(refusal.code, refusal.errors)
    raise Unavailable(str(refused)) if refusal.code == "unavailable" else refused


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Refused("tooLarge", f"the request is larger than the limit of {limit:,} bytes")
