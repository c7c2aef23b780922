"""`berth completion`."""

from typing import Literal

from berth.cli import build_app


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a shell's completion script, as in: source <(berth completion bash)"""
    print(build_app().generate_completion(shell=shell))
