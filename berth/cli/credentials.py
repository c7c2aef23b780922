"""`berth credentials`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from berth.cli.terminal import say

Data = Annotated[Path | None, Parameter(env_var="BERTH_DATA", help="The folder that the gateway was given.")]


def credentials(*, data: Data = None, read_only: bool = False) -> None:
    """Print a client's credentials, as variables: `export $(berth credentials)`.

    Parameters
    ----------
    read_only
        Print the token that cannot apply or delete, and no NATS user.
    """
    from berth.shared.client.home import Home

    home = Home(data)
    variables = {"BERTH_SERVER": home.public_address()}
    variables["BERTH_TOKEN"] = home.secret(home.read_token if read_only else home.token)
    nats_client = home.folder / "nats-client"  # Written by ops/generate_secrets.py.
    if nats_client.exists() and not read_only:
        variables["BERTH_NATS"] = nats_client.read_text().strip()
    for name, value in variables.items():
        say(f"{name}={value}")
