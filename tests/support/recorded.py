"""Runs kept as records, to ask questions of."""

from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from berth.shared.log.store import Store
from berth.shared.log.writing import write_record


@contextmanager
def recorded(batches):
    with TemporaryDirectory() as folder:
        path = Path(folder, "run.db")
        write_record(path, batches)
        with Store.open(path) as log:
            yield log
