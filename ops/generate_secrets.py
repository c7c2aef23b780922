"""Generates the compose stack's passwords and tokens. A later run keeps them, and mends the files made from them."""

import argparse
import secrets
from pathlib import Path


def write(path: Path, text: str, mode: int = 0o600) -> None:
    """Whole or not at all, and never readable by more than `mode` allows."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.touch(mode)
    draft.write_text(f"{text}\n")
    draft.replace(path)


def secret(path: Path) -> str:
    if not path.exists():
        write(path, secrets.token_hex(24))
    return path.read_text().strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--secrets", type=Path, required=True, help="gets a folder for each kind of user")
    parser.add_argument("--data", type=Path, required=True, help="the gateway's data folder")
    parser.add_argument("--nats", required=True, help="HOST:PORT, as the services reach it")
    parser.add_argument("--published-nats", required=True, help="HOST:PORT, as clients reach it")
    given = parser.parse_args()

    services, client = secret(given.secrets / "nats/services"), secret(given.secrets / "nats/client")
    write(given.secrets / "nats/passwords.conf", f'SERVICES_PASSWORD: "{services}"\nCLIENT_PASSWORD: "{client}"')
    write(given.secrets / "bus/url", f"nats://services:{services}@{given.nats}")
    write(given.data / "nats-client", f"nats://client:{client}@{given.published_nats}")
    write(given.secrets / "database/pgpass", f"*:*:*:berth:{secret(given.secrets / 'database/password')}")
    # Prometheus runs as another user, and no other container mounts this volume.
    write(given.secrets / "prometheus/token", secret(given.data / "read-token"), mode=0o644)


if __name__ == "__main__":
    main()
