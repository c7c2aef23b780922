"""Names for values, made from their content."""

from hashlib import blake2b

from msgspec import json

_encode = json.Encoder(order="deterministic").encode


def digest(value: object) -> str:
    """The same for equal values, in every process and version."""
    return blake2b(_encode(value), digest_size=12).hexdigest()
