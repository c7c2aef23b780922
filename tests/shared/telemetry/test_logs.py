import json
import logging

import pytest

from berth.shared.errors import BadInput
from berth.shared.telemetry import conceal, redact, running


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("cannot reach nats://user:pa55@bus:4222", "cannot reach nats://***@bus:4222"),
        ("nats://t0ken@a:4222,nats://t0ken@b:4222", "nats://***@a:4222,nats://***@b:4222"),
        ("nats://a:4222,nats://user:p,w@b", "nats://a:4222,nats://***@b"),
        ("postgresql://berth:p@ss@db/berth", "postgresql://***@db/berth"),
        ("postgresql://db/berth?password=pa55&sslmode=require", "postgresql://db/berth?password=***&sslmode=require"),
        ("GET /?token=pa55 failed", "GET /?token=*** failed"),
        ("http://127.0.0.1:8080/healthz", "http://127.0.0.1:8080/healthz"),
    ],
)
def test_credentials_in_urls_are_masked(text, masked):
    assert redact(text) == masked


def test_a_line_is_json_with_fields_and_no_secret_even_in_a_traceback(capsys):
    conceal("the-generated-token")
    with running():
        try:
            raise OSError("refused the-generated-token")
        except OSError:
            logging.getLogger("berth.test").exception("two\nlines", extra={"epoch": 3, "url": "nats://a:b@c"})
    line = json.loads(capsys.readouterr().err)

    assert line.items() >= {"level": "error", "message": "two\nlines", "epoch": 3, "url": "nats://***@c"}.items()
    assert line["exception"].endswith("OSError: refused ***")


def test_an_unknown_level_is_bad_input(monkeypatch):
    monkeypatch.setenv("BERTH_LOG_LEVEL", "loud")
    with pytest.raises(BadInput, match="use debug, info"), running():
        pass
