"""`berth completion`, and the words that a shell asks for as one types."""

from typing import TYPE_CHECKING, Literal

from berth.cli import build_app
from berth.cli.source import Source

if TYPE_CHECKING:
    from cyclopts.completion import CompletionContext

LISTINGS = ("workloads", "pods", "nodes", "queues", "devices", "claims")


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a shell's completion script, as in: source <(berth completion bash)"""
    print(build_app().generate_completion(shell=shell))


def listings(_: "CompletionContext") -> tuple[str, ...]:
    return *LISTINGS, "jobs", "jobsets"


def workload_names(context: "CompletionContext") -> list[str]:
    """Of the Berth and the namespace that the words so far name."""
    from berth.shared.client import api

    source = Source(**{flag: context[f"--{flag}"].value for flag in ("data", "server", "nats", "record")})
    with source.session() as session:
        listing = session.call(api.WORKLOADS, api.ListQuery(namespace=context["--namespace"].value or "default"))
    return [f"{row.kind.lower()}/{row.name}" for row in listing.workloads]
