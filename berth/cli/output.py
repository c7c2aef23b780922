"""Prints documents for programs."""

import sys
from typing import Literal

from msgspec import json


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
    text = encoded.decode()
    print(text if text.isascii() else text.translate(_C1_ESCAPES))


_C1_ESCAPES = {code: f"\\u{code:04x}" for code in range(0x80, 0xA0)}
