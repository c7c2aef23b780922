"""Archiving needs every fold that a service starts from, which only the engine knows."""

from pathlib import Path

from berth.engine.simulate import Machines
from berth.services.bridge.record import Record
from berth.services.gateway.catalog import Catalog
from berth.services.gateway.history import instant_of, is_seq
from berth.services.gateway.metrics import Metrics
from berth.services.gateway.view import LiveView
from berth.services.journal import backup
from berth.shared.errors import BadInput
from berth.shared.log.database import Location
from berth.shared.log.store import Store
from berth.shared.machine import Fold

FOLDS: tuple[type[Fold], ...] = (*map(type, Machines.fresh()), LiveView, Metrics, Catalog, Record)


def archive(location: Location, when: str, file: Path | None = None) -> tuple[range, Path]:
    """The seqs that were moved, and where to."""
    if not when:
        raise BadInput("--before takes a sequence number, an RFC 3339 time or a duration")
    with Store.open(location) as log:
        before = int(when) if is_seq(when) else log.seq_at(instant_of(log, when) - 1) + 1
    file = file or Path(f"berth-archive-{before}.db")
    return backup.archive(location, file, before, FOLDS), file
