"""`berth ui`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from berth.cli.credentials import Data
from berth.cli.terminal import say
from berth.shared.errors import BadInput


def ui(
    *,
    record: Annotated[Path | None, Parameter(help="Serve the dashboard of this recorded log.")] = None,
    listen: Annotated[
        str | None, Parameter(help="With --record, HOST:PORT. By default a free port on 127.0.0.1.")
    ] = None,
    data: Data = None,
) -> None:
    """Print a link that signs in to a running Berth's dashboard, or serve the dashboard of a record."""
    from berth.services.gateway.access import Access
    from berth.shared.client.home import Home

    if record:
        _serve(record, listen or ":0")
    elif listen:
        raise BadInput("--listen is for --record: a running Berth serves its own dashboard")
    else:
        home = Home(data)
        url = home.public_address()
        say(Access.kept_in(home).link(url))


def _serve(record: Path, address: str) -> None:
    import asyncio
    import gc

    from berth.cli.session import open_record
    from berth.engine.up import why_at
    from berth.services.gateway.access import Access
    from berth.services.gateway.dashboard import mount
    from berth.services.gateway.listening import Listen, listening
    from berth.services.gateway.reads import Reads
    from berth.services.gateway.web import build_app
    from berth.shared.shell import until_terminated

    async def serve(reads: Reads) -> None:
        access = Access.passing()
        app = build_app(reads, access)
        mount(app, reads)
        async with listening(app, listen) as url:
            print(f"ready: the dashboard is at {access.link(url)}", flush=True)
            await asyncio.Future()

    gc.set_threshold(500_000)  # Each move of the slider builds a large view, which has no cycles.
    listen = Listen.parse(address)
    with open_record(record) as store:
        asyncio.run(until_terminated(serve(Reads.of_record(store, why_at))))
