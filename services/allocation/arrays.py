"""The vectors that allocation reckons with. Unless it is said otherwise, they have an entry for each node."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Counts = NDArray[np.int64]
Scores = NDArray[np.float64]

Indexes = NDArray[np.int64]
"""Some nodes, by their place in the other vectors."""

Selection = Indexes | int
"""Some nodes, or one. For one the same sums are done on scalars, which is several times quicker."""


def at(vector: NDArray[Any], nodes: Selection) -> Any:
    return vector.item(nodes) if isinstance(nodes, int) else vector[nodes]


def least(first: Any, second: Any) -> Any:
    """Of scalars, or node by node."""
    return np.minimum(first, second) if np.ndarray in (type(first), type(second)) else min(first, second)


def tally(nodes: Indexes, size: int) -> Counts:
    return np.bincount(nodes, minlength=size)


def totals(groups: Indexes, counts: Counts, size: int) -> Counts:
    """The sum of the counts in each group."""
    return np.bincount(groups, counts, size).astype(np.int64)
