"""Processes that are watched and metered together."""

from ops.bench import BenchError
from ops.bench.meter import Usage, usage
from tests.support.servers import Process


class Group(list[Process]):
    @property
    def pids(self) -> list[int]:
        return [process.child.pid for process in self if process.child]

    @property
    def usage(self) -> Usage:
        return usage(*self.pids)

    def check_alive(self) -> None:
        for process in self:
            if not process.running:
                raise BenchError(f"{' '.join(process.command)} has exited:\n{process.output[-2000:]}")
