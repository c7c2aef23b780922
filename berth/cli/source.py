"""The flags that say which Berth a command is for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from berth.shared.errors import BadInput

if TYPE_CHECKING:
    from berth.cli.session import Session
    from berth.shared.log.reader import Reader


@Parameter(name="*", group="Which Berth")
@dataclass(frozen=True, kw_only=True)
class Running:
    data: Annotated[Path | None, Parameter(help="The folder that `berth up` was given. [BERTH_DATA]")] = None
    server: Annotated[str | None, Parameter(help="A gateway's URL, with BERTH_TOKEN set. [BERTH_SERVER]")] = None
    nats: Annotated[str | None, Parameter(help="A NATS URL. [BERTH_NATS]")] = None

    @contextmanager
    def session(self) -> Iterator["Session"]:
        from berth.cli.session import live_session

        with live_session(*self._address()) as session:
            yield session

    def _chosen(self) -> tuple[str, str]:
        """The one flag that is given or, failing that, the first variable that is set."""
        given = [(name, str(value)) for name, value in vars(self).items() if value is not None]
        if len(given) > 1:
            raise BadInput(f"give only one of {' and '.join(f'--{name}' for name, _ in given)}")
        variables = ((name, os.environ.get(f"BERTH_{name.upper()}", "")) for name in ("server", "data", "nats"))
        return given[0] if given else next((each for each in variables if each[1]), ("data", ""))

    def _address(self) -> tuple[str, str]:
        """The URL and the token."""
        from berth.shared.client.home import Home

        flag, value = self._chosen()
        if flag == "nats":
            return value, ""
        if flag == "server":
            if not value.startswith(("http://", "https://")):
                raise BadInput("--server takes a URL that starts with http:// or https://")
            return value, os.environ.get("BERTH_TOKEN", "").strip()
        home = Home(Path(value) if value else None)
        return home.address(), home.token.read_text().strip()


@Parameter(name="*", group="Which Berth")
@dataclass(frozen=True, kw_only=True)
class Source(Running):
    record: Annotated[Path | None, Parameter(help="A recorded log, with no server.")] = None

    @contextmanager
    def session(self) -> Iterator["Session"]:
        from berth.cli.session import record_session

        flag, value = self._chosen()
        with record_session(Path(value)) if flag == "record" else super().session() as session:
            yield session

    @contextmanager
    def log(self) -> Iterator["Reader"]:
        """Of a running Berth or of a record, so that a question need not know which."""
        from berth.shared.log.snapshots import collector_paused

        with collector_paused(), self.session() as session:
            yield session.log()


HERE = Source()
