"""What clients see of Berth: its API, its rows, and a typed client."""

from berth.shared.client.client import Client, connect
from berth.shared.client.errors import Refused

__all__ = ["Client", "Refused", "connect"]
