"""Logs what clients submit: durably before the reply, once however often it is retried, and only if it is news."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any

from msgspec import Struct

from berth.services.gateway.catalog import Catalog
from berth.services.gateway.changes import Application, Deletion, Wish
from berth.shared.bus import Route, Unavailable
from berth.shared.client import api
from berth.shared.client.errors import MAX_FAULTS, Refused
from berth.shared.config import Config
from berth.shared.events.facts import ConfigChanged
from berth.shared.kube.meta import Key
from berth.shared.manifests import Fault
from berth.shared.shell import Follower, Term
from berth.shared.telemetry import span

log = logging.getLogger(__name__)

CONFIGURE = Route("berth.gateway.configure", Config, bool)

_QUICK_BYTES = 2**16  # A larger body is read in a thread, so that other requests go on meanwhile.
_THREADS = ThreadPoolExecutor(2, thread_name_prefix="intake")  # Its own, so that the journal never waits for one.


class Submission(Struct, frozen=True, gc=False):
    verb: str
    body: bytes
    by: str
    request_id: str = ""
    traceparent: str = ""

    def fingerprint(self) -> str:
        """The same for a retry. Without an id, the body is all that a retry can be told by."""
        return sha256(ascii((self.verb, self.request_id)).encode() + self.body).hexdigest()[:32]


class Intake:
    """Lives for one term. Requests run side by side and share commits, unless they name the same object."""

    def __init__(self, term: Term, follower: Follower) -> None:
        self._term, self._follower = term, follower
        self._in_flight: dict[Key, asyncio.Event] = {}
        self._doubtful: set[Key] = set()  # A change to it was sent, and is not known to be folded.

    async def submit(self, submission: Submission) -> api.Receipt:
        """Raises Refused or Unavailable."""
        if self._follower[Catalog].mirrors_cluster:
            raise Refused("forbidden", f"this Berth follows a Kubernetes cluster: use `kubectl {submission.verb}`")
        with span("gateway", submission.verb, submission.traceparent) as trace:
            fingerprint = submission.fingerprint()
            wish = await _read(submission, fingerprint)
            while rival := next((self._in_flight[key] for key in wish.keys if key in self._in_flight), None):
                await rival.wait()
            done = asyncio.Event()
            self._in_flight.update(dict.fromkeys(wish.keys, done))
            try:
                return await self._grant(wish, submission.by, trace, fingerprint if submission.request_id else "")
            finally:
                for key in wish.keys:
                    del self._in_flight[key]
                done.set()

    async def configure(self, config: Config) -> bool:
        """Whether it was news."""
        await self._term.caught_up()
        is_news = config != self._follower[Catalog].config
        if is_news:
            await self._term.append([ConfigChanged(config)], by="operator")
        return is_news

    async def _grant(self, wish: Wish, by: str, trace: str, request: str) -> api.Receipt:
        if self._follower.log != self._term.log:
            raise Unavailable("the log was restored, and the gateway is reading it again")
        catalog = self._follower[Catalog]
        plan = wish.plan(catalog, self._doubtful)
        if plan.events:
            self._doubtful |= wish.keys
            plan.seq = await self._term.append(plan.events, by=by, trace=trace, request=request)
            await self._follower.reach(plan.seq, self._term.log)
            self._doubtful -= wish.keys
            for warning in wish.warnings[:MAX_FAULTS]:
                _log_once(Fault(kind=warning.kind, field=warning.field, message=warning.message))
        return api.Receipt(plan.seq or catalog.position, plan.changes, wish.warnings[:MAX_FAULTS])


@lru_cache(maxsize=1024)
def _log_once(warning: Fault) -> None:
    """A program may never look at the warnings in its receipt, so the operator is told too."""
    log.warning("%s", warning)


async def _read(submission: Submission, salt: str) -> Wish:
    read = Deletion if submission.verb == api.DELETE.name else partial(Application, salt=salt)
    body = submission.body
    wish: Wish = read(body) if len(body) <= _QUICK_BYTES else await _in_thread(read, body)
    if isinstance(wish, Application) and wish.needs_trial:
        await _in_thread(wish.try_selectors)
    return wish


def _in_thread(work: Callable[..., Any], *arguments: object) -> asyncio.Future[Any]:
    return asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)
