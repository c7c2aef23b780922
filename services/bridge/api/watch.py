"""Lists one kind and keeps up with its changes, for ever."""

import asyncio
import logging
import random
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Protocol
from urllib.parse import urlencode

from msgspec import Raw, Struct, json

from berth.services.bridge.api.client import Api, ApiError, Status
from berth.services.bridge.api.resources import Resource
from berth.shared.kube.meta import Key

PAGE_SIZE = 500
WATCH_SECONDS = 90  # A watch that outlasts this by far has lost its connection without a word.
ABSENT_SECONDS = 5  # Between looks for a kind that the cluster lacks.
MAX_PAUSE_SECONDS = 5

log = logging.getLogger(__name__)


class _Version(Struct, rename={"resource_version": "resourceVersion", "next_page": "continue"}):
    resource_version: str = ""
    next_page: str = ""


class Page(Struct):
    metadata: _Version
    items: list[Raw] | None = None


class _Change(Struct, gc=False):
    type: str
    object: Raw


_decode_page = json.Decoder(Page).decode
_decode_changes = json.Decoder(_Change).decode_lines


class Store(Protocol):
    """Takes the objects of one kind. A Raw is a view of a whole page or chunk: copy what you keep."""

    def put(self, raw: Raw) -> Key: ...

    def remove(self, raw: Raw) -> None: ...

    def retain(self, keys: set[Key]) -> None:
        """A list is complete, and had only these."""


async def served_version(api: Api, resource: Resource) -> str:
    """The best version in which the cluster has this kind, or "" if it lacks an optional one."""
    if not resource.optional:
        return resource.versions[0]
    for version in resource.versions:
        try:
            await api.call("GET", f"{resource.path(version)}?limit=1")
        except ApiError as error:
            if error.status != 404:
                raise
        else:
            return version
    return ""


async def pages(api: Api, path: str) -> AsyncGenerator[Page]:
    """One consistent list. The server makes each page while the caller reads the one before."""

    def fetch(after: str) -> asyncio.Task[bytes]:
        return asyncio.create_task(api.call("GET", f"{path}?{urlencode({'limit': PAGE_SIZE, 'continue': after})}"))

    coming = fetch("")
    try:
        while True:
            page = _decode_page(await coming)
            if not page.metadata.next_page:
                yield page
                return
            coming = fetch(page.metadata.next_page)
            await asyncio.sleep(0)  # Lets the request leave.
            yield page
    finally:
        coming.cancel()


class Watch:
    def __init__(self, api: Api, resource: Resource, store: Store, changed: Callable[[], None]) -> None:
        self.resource = resource
        self.version = ""  # The one that the cluster serves, if any.
        self.behind = "the first list is not in"  # Why the store may be out of date, or empty.
        self._api, self._store, self._changed = api, store, changed

    async def run(self) -> None:
        pause = 0.1
        while True:
            try:
                position = await self._list()
                pause = 0.1
                while self.version:
                    position = await self._follow(position)
                await self._wait_until_served()
            except ApiError as error:
                behind = f"cannot follow {self.resource.plural}: {error}"
                if behind != self.behind:
                    log.log(logging.INFO if error.status == 410 else logging.WARNING, behind)
                self.behind = behind
                self._changed()
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, MAX_PAUSE_SECONDS)

    async def _wait_until_served(self) -> None:
        """Without listing, since each list is held against all that the log has."""
        while True:
            await asyncio.sleep(ABSENT_SECONDS)
            if await served_version(self._api, self.resource):
                return

    async def _list(self) -> str:
        self.version = await served_version(self._api, self.resource)
        keys: set[Key] = set()
        position = ""
        if self.version:
            async with aclosing(pages(self._api, self.resource.path(self.version))) as listed:
                async for page in listed:
                    keys.update(map(self._store.put, page.items or ()))
                    position = page.metadata.resource_version
                    self._changed()
        self._store.retain(keys)
        self.behind = ""
        self._changed()
        return position

    async def _follow(self, position: str) -> str:
        """Applies changes until the server ends the watch, and returns where to resume."""
        query = {"watch": 1, "allowWatchBookmarks": 1, "resourceVersion": position, "timeoutSeconds": WATCH_SECONDS}
        target = f"{self.resource.path(self.version)}?{urlencode(query)}"
        start = position
        async with aclosing(self._api.stream(target, WATCH_SECONDS + 15)) as stream:
            async for lines in stream:
                changes = _decode_changes(lines)
                for change in changes:
                    self._apply(change)
                position = _decode_page(changes[-1].object).metadata.resource_version
                self._changed()
        if position == start:
            await asyncio.sleep(0.1)  # A server that is shutting down ends every watch at once.
        return position

    def _apply(self, change: _Change) -> None:
        if change.type == "ERROR":
            status = json.decode(change.object, type=Status)
            raise ApiError(status.code, status.message)
        if change.type == "DELETED":
            self._store.remove(change.object)
        elif change.type != "BOOKMARK":
            self._store.put(change.object)
