"""`berth up` and `berth serve`."""

import gc
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from berth.cli.options import ConfigFile
from berth.shared.errors import BadInput

if TYPE_CHECKING:
    from berth.engine.up import Setup
    from berth.shared.events.base import Service

ServiceName = Literal[
    "journal", "gateway", "inventory", "orchestration", "accounting", "allocation", "simulator", "bridge"
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Flags:
    data: Annotated[
        Path | None,
        Parameter(env_var="BERTH_DATA", help="For the tokens and the SQLite log. By default ~/.local/state/berth."),
    ] = None
    listen: Annotated[str | None, Parameter(help="HOST:PORT. By default a free port on 127.0.0.1.")] = None
    nats: Annotated[str | None, Parameter(env_var="BERTH_NATS", help="NATS URLs, with commas between.")] = None
    database: Annotated[str | None, Parameter(env_var="BERTH_DATABASE", help="A PostgreSQL or SQLite URL.")] = None
    kubeconfig: Annotated[Path | None, Parameter(help="Schedule this cluster, and not a simulated one.")] = None
    in_cluster: Annotated[bool, Parameter(help="Schedule the cluster that this pod runs in.")] = False
    shadow: Annotated[bool, Parameter(help="Only watch the cluster, and log what Berth would decide.")] = False
    config: ConfigFile = None
    tls_cert: Annotated[Path | None, Parameter(help="Serve HTTPS with this certificate, in PEM.")] = None
    tls_key: Annotated[Path | None, Parameter(help="The certificate's key.")] = None

    @property
    def has_cluster(self) -> bool:
        if self.kubeconfig and self.in_cluster:
            raise BadInput("give only one of --kubeconfig and --in-cluster")
        return bool(self.kubeconfig or self.in_cluster)


_DEFAULTS = Flags()


def up(*, flags: Flags = _DEFAULTS) -> None:
    """Run all services in one process, and print `ready` once it takes work."""
    from berth.engine.up import all_services, refuse_other_edge
    from berth.shared.events.base import Service

    if flags.shadow and not flags.has_cluster:
        raise BadInput("--shadow needs a cluster to watch: give --kubeconfig or --in-cluster")
    setup = _setup(all_services(Service.BRIDGE if flags.has_cluster else Service.SIMULATOR), flags)
    with setup.home.occupied():
        refuse_other_edge(setup)
        _run(setup, signs_in=not flags.in_cluster)


def serve(service: ServiceName, /, *, flags: Flags = _DEFAULTS) -> None:
    """Run one service, on NATS. A second one of the same name stands by."""
    from berth.shared.events.base import Service

    if not flags.nats:
        raise BadInput("services talk over NATS: give --nats or set BERTH_NATS")
    if service == "bridge" and not flags.has_cluster:
        raise BadInput("the bridge needs a cluster: give --kubeconfig or --in-cluster")
    _run(_setup((Service(service),), flags), signs_in=False)


def _setup(services: "tuple[Service, ...]", flags: Flags) -> "Setup":
    from berth.cli.inputs import read_config
    from berth.engine.up import Setup
    from berth.services.gateway.listening import Listen
    from berth.shared.client.home import Home

    listen = None
    if flags.listen or "gateway" in services:
        listen = Listen.parse(flags.listen or ":0", flags.tls_cert, flags.tls_key)
    return Setup(
        services=services,
        home=Home(flags.data),
        listen=listen,
        nats=flags.nats or None,
        database=flags.database or None,
        kubeconfig=flags.kubeconfig,
        shadow=flags.shadow,
        config=read_config(flags.config) if flags.config or len(services) > 1 else None,
    )


def _run(setup: "Setup", *, signs_in: bool) -> None:
    """A link that signs in is for a person's terminal, and not for the output of a container, which is collected."""
    import asyncio

    from berth.engine.up import run
    from berth.services.gateway.access import Access
    from berth.shared import telemetry
    from berth.shared.shell import until_terminated

    def dashboard() -> str:
        url = setup.home.public_address()
        return Access.kept_in(setup.home).link(url) if signs_in else f"{url} (`berth ui` signs in)"

    def announce() -> None:
        gc.freeze()
        print(f"ready: the dashboard is at {dashboard()}" if "gateway" in setup.services else "ready", flush=True)

    gc.set_threshold(50_000, 20, 5)  # State is large and has few cycles, so the default spends long finding none.
    with telemetry.running():
        asyncio.run(until_terminated(run(setup, announce)))
