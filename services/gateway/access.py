"""Who may do what over HTTP: a token that may write, one that may only read, and passes for browsers."""

import hmac
import time
from secrets import token_hex
from typing import Literal, Self

from berth.shared.client.home import Home
from berth.shared.telemetry import conceal

Role = Literal["writer", "reader"]
Purpose = Literal["link", "cookie"]

LIFETIME_SECONDS: dict[Purpose, int] = {"link": 3600, "cookie": 30 * 86_400}
SIGN_IN_PATH = "/signin"


class Access:
    def __init__(self, token: str, read_token: str) -> None:
        self._token, self._read_token = _bytes(token), _bytes(read_token)
        self.cookie_name = f"berth-{self._sign('name')[:8]}"  # Browsers share cookies between the ports of a host.
        conceal(token)
        conceal(read_token)

    @classmethod
    def kept_in(cls, home: Home) -> Self:
        return cls(home.secret(home.token), home.secret(home.read_token))

    @classmethod
    def passing(cls) -> Self:
        """With tokens that nobody is told, so that only the link lets anyone in."""
        return cls(token_hex(24), token_hex(24))

    def role_of(self, token: str) -> Role | None:
        if hmac.compare_digest(_bytes(token), self._token):
            return "writer"
        return "reader" if hmac.compare_digest(_bytes(token), self._read_token) else None

    def link(self, url: str) -> str:
        """It holds no token and expires, since it ends up in terminals and container logs."""
        return f"{url}{SIGN_IN_PATH}?pass={self.issue('link')}"

    def issue(self, purpose: Purpose) -> str:
        expiry = int(time.time()) + LIFETIME_SECONDS[purpose]
        return f"{expiry}.{self._sign(f'{purpose} {expiry}')}"

    def honours(self, purpose: Purpose, shown: str) -> bool:
        expiry, _, signature = shown.partition(".")
        is_ours = hmac.compare_digest(_bytes(signature), _bytes(self._sign(f"{purpose} {expiry}")))
        return is_ours and time.time() < int(expiry)

    def _sign(self, text: str) -> str:
        return hmac.digest(self._read_token, _bytes(text), "sha256").hex()[:32]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
