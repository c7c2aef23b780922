"""Names for values, made from their content."""

from hashlib import blake2b

from msgspec import Struct, json, structs

_encode = json.Encoder(order="deterministic").encode

_MOST_REMEMBERED = 2**14
_lasting: dict[str, str] = {}


def digest(value: object) -> str:
    """The same for values that are written alike, in every process and version."""
    return blake2b(_encode(value), digest_size=12).hexdigest()


def lasting_digest(value: object) -> str:
    """The same for equal values, even if one has been through a snapshot. Slow for a value that it has not seen."""
    if (name := _lasting.get(written := digest(value))) is None:
        if len(_lasting) >= _MOST_REMEMBERED:
            _lasting.clear()
        name = _lasting[written] = digest(_with_true_defaults(value))
    return name


def _with_true_defaults(value: object) -> object:
    """msgspec leaves out a field that is its default, but writes one that is only a copy of it."""
    if type(value) is tuple:
        return tuple(map(_with_true_defaults, value))
    if not isinstance(value, Struct):
        return value
    defaults = dict(zip(reversed(value.__struct_fields__), reversed(value.__struct_defaults__), strict=False))
    fields = structs.asdict(value).items()
    return structs.replace(
        value,
        **{
            name: defaults[name] if defaults.get(name, ...) == each else _with_true_defaults(each)
            for name, each in fields
        },
    )
