"""The bounds on input, all well above real use."""

MAX_FILE_BYTES = 512 * 2**20
MAX_NESTING = 100
MAX_ALIASED_BYTES = 256 * 2**20
MAX_PODS_PER_WORKLOAD = 1_000_000
