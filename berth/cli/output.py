"""Prints documents for programs."""

import sys
from codecs import iterdecode
from typing import Literal

from msgspec import json

_PIECE_BYTES = 2**16
_C1_ESCAPES = {code: f"\\u{code:04x}" for code in range(0x80, 0xA0)}


def print_document(document: object, output: Literal["json", "yaml"], *, separated: bool = False) -> None:
    """Anything that msgspec encodes. Both formats escape control characters. `separated` is for one of many."""
    encoded = json.encode(document)
    if output == "yaml":
        import yaml

        yaml.dump(json.decode(encoded), sys.stdout, Dumper=yaml.CSafeDumper, sort_keys=False, explicit_start=separated)
    else:
        print_json(encoded if separated else json.format(encoded, indent=2))


def print_json(encoded: bytes) -> None:
    # JSON may hold the C1 controls as they are, and some terminals obey them.
    if not encoded.isascii():
        encoded = encoded.decode().translate(_C1_ESCAPES).encode()
    # In pieces, since two more copies of a large document take longer to make than the document did.
    pieces = (encoded[at : at + _PIECE_BYTES] for at in range(0, len(encoded), _PIECE_BYTES))
    sys.stdout.writelines(iterdecode(pieces, "utf-8"))
    print()
