"""`berth dump`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from berth.cli.output import print_document


def dump(
    *,
    kubeconfig: Annotated[Path | None, Parameter(env_var="KUBECONFIG", help="By default ~/.kube/config.")] = None,
    in_cluster: Annotated[bool, Parameter(help="Use the credentials of the pod that this runs in.")] = False,
    output: Annotated[Literal["json", "yaml"], Parameter(name=["--output", "-o"], help="The format.")] = "json",
) -> None:
    """Print all that `berth simulate` needs from a cluster: no Secret, image, command or environment value."""
    import asyncio

    from berth.services.bridge.dump import read_cluster
    from berth.shared.manifests import as_document

    objects = asyncio.run(read_cluster(None if in_cluster else kubeconfig or Path.home() / ".kube/config"))
    print_document({"apiVersion": "v1", "kind": "List", "items": [as_document(each) for each in objects]}, output)
