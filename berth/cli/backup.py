"""`berth backup`, `restore` and `archive`, which go to the database itself."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from berth.cli.terminal import progress, say
from berth.shared.errors import BadInput


@Parameter(name="*", group="Which log")
@dataclass(frozen=True, kw_only=True)
class Where:
    data: Annotated[Path | None, Parameter(help="The folder that `berth up` was given. [BERTH_DATA]")] = None
    database: Annotated[str | None, Parameter(help="The URL that it was given. [BERTH_DATABASE]")] = None

    def location(self) -> str | Path:
        from berth.shared.client.home import Home

        if self.data and self.database:
            raise BadInput("give only one of --data and --database")
        if not self.data and (url := self.database or os.environ.get("BERTH_DATABASE")):
            return url
        folder = self.data or os.environ.get("BERTH_DATA")
        return Home(Path(folder) if folder else None).log


_DEFAULT = Where()


def backup(file: Path, /, *, where: Where = _DEFAULT) -> None:
    """Copy the log to a new SQLite file, which `--record` can read. Berth may be running."""
    from berth.services.journal import backup

    with progress("copying"):
        head = backup.backup(where.location(), file)
    say(f"copied the log up to event {head.seq} to {file}")


def restore(file: Path, /, *, replace: bool = False, where: Where = _DEFAULT) -> None:
    """Fill a database from a backup. Running services start over from it.

    Parameters
    ----------
    replace
        Discard the events that the database has.
    """
    from berth.services.journal import backup

    with progress("restoring"):
        head = backup.restore(file, where.location(), replace=replace)
    say(f"restored the log up to event {head.seq} from {file}")


def archive(file: Path | None = None, /, *, before: str, where: Where = _DEFAULT) -> None:
    """Move old history to a new SQLite file, from which it is still read. Berth may be running.

    Parameters
    ----------
    file
        Defaults to berth-archive-SEQ.db in the current folder.
    before
        A sequence number, an RFC 3339 time, or a duration from the log's start.
    """
    from berth.engine.archive import archive

    with progress("archiving"):
        moved, file = archive(where.location(), before, file)
    say(f"moved events {moved.start} to {moved.stop - 1} to {file}")
