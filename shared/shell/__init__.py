"""The asynchronous side of every service: following the log, holding a lease, appending, and stopping cleanly."""

from berth.shared.shell.follower import Follower
from berth.shared.shell.leader import Leader
from berth.shared.shell.runner import Runner, running, until_terminated, wall_clock
from berth.shared.shell.shell import Shell
from berth.shared.shell.term import Deposed, Term

__all__ = ["Deposed", "Follower", "Leader", "Runner", "Shell", "Term", "running", "until_terminated", "wall_clock"]
