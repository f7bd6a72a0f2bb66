"""Numbers that look random but follow from a road alone, and so are the same in every data set."""

import hashlib
from collections.abc import Sequence

import numpy as np

from roadrank.arrays import Floats

# Changing any of these would turn the training roads of stored models into test roads.
_CELL_M = 2.0  # roads are hashed by the cell of this size in which their signature lies
_CELL_SHIFT = 0.382  # keeps round lengths, which generators favour, away from a cell's edge
_HASHED_LENGTHS = 4  # of a signature; the signed bends are left out


def road_keys(signatures: Floats) -> list[bytes]:
    """A key for each road, which rounding its points seldom changes."""
    lengths_m = np.nan_to_num(signatures[:, :_HASHED_LENGTHS].astype(float))
    cells = np.floor(lengths_m / _CELL_M + _CELL_SHIFT).astype("<i8")
    return [cell.tobytes() for cell in cells]


def hashed(keys: Sequence[bytes], salt: bytes = b"") -> Floats:
    """A number from 0 to 1 for each key. Another salt gives independent numbers."""
    digests = {key: hashlib.sha256(salt + key).digest() for key in set(keys)}
    return np.array([int.from_bytes(digests[key][:6]) / 2**48 for key in keys])
