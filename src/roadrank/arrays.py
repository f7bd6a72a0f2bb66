"""Array types, and index arithmetic for runs of different lengths stored back to back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.floating[Any]]
Points = NDArray[np.complexfloating[Any, Any]]
Texts = NDArray[np.object_]


def offsets_of(counts: Ints) -> Ints:
    """Where each run starts, then the total: [2, 3] gives [0, 2, 5]."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=offsets[1:])
    return offsets


def ranges(starts: Ints, counts: Ints) -> Ints:
    """`arange(start, start + count)` for each pair, joined."""
    offsets = offsets_of(counts)
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(counts)
