"""Runs many seeds: `python -m tests.chaos 10000`, or `python -m tests.chaos 1 --first SEED` to see one again."""

import argparse
import gc
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor

from tests.chaos.trial import trial


def fails(seed):
    try:
        trial(seed)
    except Exception:
        print(f"seed {seed} fails:\n{traceback.format_exc()}", flush=True)
        return True
    return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    gc.freeze()
    gc.set_threshold(50_000)
    failures = 0
    with ProcessPoolExecutor(options.processes) as pool:
        for done, failed in enumerate(pool.map(fails, range(options.first, options.first + options.seeds)), 1):
            failures += failed
            if done % 100 == 0:
                print(f"{done} seeds, {failures} failed", file=sys.stderr)
    print(f"{options.seeds - failures} of {options.seeds} seeds passed")
    sys.exit(bool(failures))
