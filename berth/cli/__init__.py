"""The `berth` command. A command's module is imported only when that command runs, so `--help` is quick."""

import gc
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Group, Parameter

from berth.cli.terminal import note
from berth.shared.errors import BadInput, Failure

INTERRUPTED = 130
_LEADING_FLAGS = ("-n", "--namespace", "-o", "--output", "--data", "--server", "--nats", "--record")  # With a value.

# By group: the command, the module of `berth.cli` that has a function of that name, and the line of help.
COMMANDS = {
    "Without a server": [
        ("validate", "validate", "List every fault in manifests."),
        ("cost", "cost", "Show how the cost of each pod comes about."),
        ("simulate", "simulate", "Run manifests on a virtual clock."),
    ],
    "Run Berth": [
        ("up", "up", "Run all services in one process."),
        ("serve", "up", "Run one service, on NATS."),
    ],
    "Submit work": [
        ("apply", "apply", "Create or update objects."),
        ("delete", "apply", "Delete objects."),
        ("wait", "wait", "Wait for workloads to reach a state."),
    ],
    "Ask": [
        ("get", "get", "List pods, workloads, nodes, queues, devices or claims."),
        ("why", "why", "Say why a workload waits, or what happened to it."),
        ("whatif", "whatif", "Compare the futures with and without a change."),
        ("log", "log", "Print events."),
        ("replay", "get", "Print the whole run, as of any moment."),
        ("usage", "usage", "Add up GPU- and CPU-hours."),
        ("ui", "ui", "Print a link to the dashboard, or serve that of a record."),
        ("verify", "verify", "Check that the log is whole and that no decision broke an invariant."),
    ],
    "Operate": [
        ("backup", "backup", "Copy the log to a file."),
        ("restore", "backup", "Fill a database from a backup."),
        ("archive", "backup", "Move old history to a file."),
        ("dump", "dump", "Write all that a simulation needs from a cluster."),
        ("credentials", "credentials", "Print a client's address and token, as variables."),
    ],
}


def build_app() -> App:
    app = App(
        name="berth",
        help="An event-sourced scheduler for shared GPU clusters.",
        help_format="plaintext",
        help_formatter="plain",
        version=_version,
        default_parameter=Parameter(negative=(), show_default=lambda value: str(value) if value else None),
        result_action="return_int_as_exit_code_else_zero",
    )
    for position, (title, commands) in enumerate(COMMANDS.items()):
        group = Group(title, sort_key=position)
        for rank, (name, module, summary) in enumerate(commands):
            app.command(f"berth.cli.{module}:{name}", name=name, help=summary, group=group, sort_key=rank)
    app.command("berth.cli.completion:completion", name="completion", help="Print a shell's completion script.")
    return app


def run(arguments: Sequence[str]) -> int:
    """The exit status of a command line. A command returns its own, or None for 0, or raises a `Failure`."""
    try:
        status: int = build_app()(_command_first(arguments), print_error=False, exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError as mistake:
        note(f"error: {mistake}")
        return BadInput.exit_status
    except Failure as failure:
        note(f"error: {failure}")
        return failure.exit_status
    except BrokenPipeError:
        # The reader has all that it wants. Python flushes once more on its way out, and must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        note(f"error: {error}")
        return 1
    except Exception as error:
        if os.environ.get("BERTH_DEBUG"):
            raise
        note(f"error: Berth itself failed with {error!r}. Set BERTH_DEBUG=1 for a traceback.")
        return 1
    return status


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads would spin on every core, and help nothing.
    status = run(sys.argv[1:])
    gc.freeze()  # Or else Python, on its way out, searches all that the command built for cycles.
    sys.exit(status)


def _command_first(arguments: Sequence[str]) -> list[str]:
    """As for kubectl, flags may precede the command: `berth -n team-a get jobs`."""
    place = 0
    while place < len(arguments) and (flag := arguments[place]).startswith("-"):
        place += 2 if flag in _LEADING_FLAGS else 1
    return [*arguments[place : place + 1], *arguments[:place], *arguments[place + 1 :]]


def _version() -> str:
    from importlib.metadata import version

    return version("berth-scheduler")
