"""The pods that run, in waves, kept in step with what the log says of them."""

from collections.abc import Callable, Iterable

from berth.services.simulator.nodes import Nodes
from berth.services.simulator.runs import Run, Wave
from berth.services.simulator.taints import Notice
from berth.shared.clock import Instant
from berth.shared.edge.slots import Pool, Share
from berth.shared.events.edge import PodsEnded, PodsReady, PodsRestarted, PodsStarted

Change = PodsReady | PodsRestarted | PodsEnded


class Kubelets:
    def __init__(self, pool: Pool, nodes: Nodes) -> None:
        self._pool, self._nodes = pool, nodes
        self._waves: dict[Share, list[Wave]] = {}

    def start(self, event: PodsStarted, now: Instant, run_of: Callable[[Share], Run | None]) -> list[Wave]:
        shares = self._pool.split(event.gang, event.pod_set, event.ranks)
        parts = [(share, ranks, not share.bound.isdisjoint(ranks[:1])) for share, ranks in shares]
        self._pool.apply(event, 0)
        waves = []
        for share, ranks, were_bound in parts:
            if ranks and (run := run_of(share)):
                for script, alike in run.started(share, ranks, were_bound).items():
                    wave = Wave(run, share, alike, script, now)
                    wave.ready_at = None if event.ready else wave.ready_at
                    self._add(wave)
                    waves.append(wave)
                if not were_bound:  # A bound pod counts even on a node that the input lacks.
                    self._nodes.check(share, ranks)
        return waves

    def change(self, event: Change, now: Instant) -> list[Wave]:
        """Returns the pods that it is about."""
        waves = self._take(event)
        for wave in waves:
            if isinstance(event, PodsEnded):
                self._end(wave, event)
            elif isinstance(event, PodsReady):
                wave.ready_at = None
                self._add(wave)
            else:
                again = Wave(wave.run, wave.share, wave.ranks, wave.script, now)
                again.stopped_at, again.evictions = wave.stopped_at, wave.evictions
                wave.run.restarted(len(wave.ranks))
                self._add(again)
        if isinstance(event, PodsEnded):
            self._pool.apply(event, 0)
        return waves

    def give_notice(
        self, shares: Iterable[Share], notices: Callable[[Wave], Iterable[Notice]], now: Instant
    ) -> list[Run]:
        """Sets or calls off evictions. Returns whose pods they are."""
        runs = []
        for wave in [wave for share in shares for wave in self._waves.get(share, ())]:
            for ranks, delays in list(notices(wave)):
                meant = wave
                if len(ranks) < len(wave.ranks):
                    self._add(meant := wave.split_off(ranks))
                meant.evictions = {reason: when for reason, when in meant.evictions.items() if reason not in delays} | {
                    reason: now + delay for reason, delay in delays.items() if delay is not None
                }
                runs.append(wave.run)
        return runs

    def _end(self, wave: Wave, event: PodsEnded) -> None:
        if event.reason in wave.evictions:
            wave.share.spoiled |= dict.fromkeys(wave.ranks, event.reason)
        if event.phase == "Failed":
            wave.run.template.failures += len(wave.ranks)
        wave.run.ended(wave.share, wave.ranks, event)
        if wave.share.pod_set.nodes and wave.run.reuses_slots:
            self._nodes.check(wave.share, wave.ranks)

    def _add(self, wave: Wave) -> None:
        self._waves.setdefault(wave.share, []).append(wave)
        wave.run.waves.append(wave)

    def _take(self, event: Change) -> list[Wave]:
        """Takes these pods out of their waves, and returns them as waves of their own."""
        taken = []
        for share, ranks in self._pool.split(event.gang, event.pod_set, event.ranks):
            kept = []
            for wave in self._waves.pop(share, ()):
                meant = wave.ranks.intersection(ranks)
                if len(meant) == len(wave.ranks):
                    wave.run.waves.remove(wave)
                    taken.append(wave)
                    continue
                kept.append(wave)
                if meant:
                    taken.append(wave.split_off(meant))
            if kept:
                self._waves[share] = kept
        return taken
