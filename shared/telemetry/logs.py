"""Logs as one JSON object a line, with secrets masked."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from berth.shared.clock import SECOND, spell_time
from berth.shared.errors import BadInput

MASK = "***"

# A user without a password is masked too, since that is how a NATS URL carries a token.
_URL_CREDENTIALS = re.compile(r"(?<=://)(?:[^\s/,]|,(?!\w+://))+(?=@)")
_SECRET_PARAMETER = re.compile(r"(?:(?<=password=)|(?<=token=))[^\s&]+")
_RECORD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_secrets: list[str] = []


def conceal(secret: str) -> None:
    """From now on `redact` masks this text."""
    if secret:
        _secrets.append(secret)


def redact(text: str) -> str:
    """The text without the credentials of its URLs or any concealed secret."""
    for secret in _secrets:
        text = text.replace(secret, MASK)
    return _SECRET_PARAMETER.sub(MASK, _URL_CREDENTIALS.sub(MASK, text))


class JsonFormatter(logging.Formatter):
    """What a caller passes as `extra` becomes fields."""

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": spell_time(round(record.created * SECOND)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        } | {name: value for name, value in vars(record).items() if name not in _RECORD_FIELDS}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return msgspec.json.encode({name: _printable(value) for name, value in fields.items()}).decode()


def _printable(value: object) -> object:
    if isinstance(value, int | float | None):
        return value
    return redact(str(value)).encode(errors="backslashreplace").decode()


@contextmanager
def json_logs() -> Iterator[None]:
    """Berth logs from the level in BERTH_LOG_LEVEL up, and its libraries log their warnings."""
    level = os.environ.get("BERTH_LOG_LEVEL", "info").upper()
    if level not in logging.getLevelNamesMapping():
        raise BadInput(f"BERTH_LOG_LEVEL is {level.lower()!r}: use debug, info, warning or error")
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.getLogger("berth").setLevel(level)
    logging.root.addHandler(handler)
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        logging.root.removeHandler(handler)
