"""Reads `--config` files: Berth's own, or Kueue's Configuration."""

from os import PathLike

from msgspec import ValidationError, convert

from berth.shared.config import Config
from berth.shared.manifests.faults import Fault, InvalidInput, Unreadable
from berth.shared.manifests.files import parse, read_bytes


def load_config(path: str | PathLike[str] | None) -> Config:
    """The defaults if there is no path. Raises InvalidInput."""
    if path is None:
        return Config()
    try:
        return convert(next(filter(None, parse(read_bytes(str(path))).documents()), {}), Config)
    except (Unreadable, ValidationError) as error:
        raise InvalidInput([Fault(file=str(path), message=str(error))]) from None
