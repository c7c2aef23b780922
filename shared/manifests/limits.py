"""The bounds on input, all well above real use. Those on quantities are in `berth.shared.quantity`."""

MAX_FILE_BYTES = 512 * 2**20
MAX_NESTING = 100
TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels"
MAX_ALIASED_BYTES = 128 * 2**20
FREE_ALIASED_BYTES = 4 * 2**20  # Beyond this, aliases may add only so many times the size of their file.
MAX_ALIAS_GROWTH = 300
MAX_PODS_AT_ONCE = 1_000_000
MAX_COMPLETIONS = 10_000_000
