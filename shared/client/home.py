"""The folder that `berth up` keeps its files in, and through which commands find it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from tempfile import NamedTemporaryFile
from typing import IO

from berth.shared.errors import Failure


class Home:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "berth")
        self.log = self.folder / "log.db"
        self.token = self.folder / "token"
        self.read_token = self.folder / "read-token"
        self._address = self.folder / "address"

    def secret(self, path: Path) -> str:
        """Made on first use, and kept from then on."""
        if not path.exists():
            with self._draft(token_hex(24)) as draft, suppress(FileExistsError):  # Another gateway may be quicker.
                path.hardlink_to(draft.name)
        if not (secret := path.read_text().strip()):
            raise Failure(f"{path} is empty: delete it, and a new token is made")
        return secret

    @contextmanager
    def occupied(self) -> Iterator[None]:
        """Keeps a second `berth up` out."""
        self._create()
        with (self.folder / "lock").open("w") as lock:
            if not _lock(lock, fcntl.LOCK_EX):
                raise Failure(f"Berth is already running in {self.folder}")
            yield

    @contextmanager
    def announcing(self, url: str) -> Iterator[None]:
        """The lock ends with the process, so no client sends its token to whoever has the port next."""
        with self._draft(url) as draft:
            _lock(draft, fcntl.LOCK_EX)
            Path(draft.name).replace(self._address)
            yield

    def address(self) -> str:
        """The URL of the gateway that runs here."""
        if self._address.exists():
            with self._address.open() as file:
                if not _lock(file, fcntl.LOCK_SH):
                    return file.read().strip()
        advice = f", or read its log with --record {self.log}" if self.log.exists() else ""
        raise Failure(f"no Berth is running in {self.folder}: start one with `berth up`{advice}")

    def public_address(self) -> str:
        """The URL to give to others, who may reach the gateway through a published port or a proxy."""
        own = self.address()
        return os.environ.get("BERTH_PUBLIC_URL", "").rstrip("/") or own

    def _create(self) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)

    @contextmanager
    def _draft(self, text: str) -> Iterator[IO[str]]:
        """A file that only its owner can read, whole and on disk before it gets its real name."""
        self._create()
        with NamedTemporaryFile("w", dir=self.folder, prefix=".", delete=False) as draft:
            try:
                print(text, file=draft, flush=True)
                os.fsync(draft.fileno())
                yield draft
            finally:
                Path(draft.name).unlink(missing_ok=True)


def _lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
