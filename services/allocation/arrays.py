"""The vectors that allocation reckons with. Unless it is said otherwise, they have an entry for each node."""

from collections.abc import Callable
from operator import getitem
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


def arithmetic_for(nodes: Selection) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    """How to pick these nodes from a vector, and how to take the lesser of two results."""
    if type(nodes) is int:
        return np.ndarray.item, min
    return getitem, np.minimum


def tally(nodes: Indexes, size: int) -> Counts:
    return np.bincount(nodes, minlength=size)


def totals(groups: Indexes, counts: Counts, size: int) -> Counts:
    """The sum of the counts in each group."""
    return np.bincount(groups, counts, size).astype(np.int64)
