"""Array types, and index arithmetic for groups and for sequences stored back to back."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.floating[Any]]
Points = NDArray[np.complexfloating[Any, Any]]
Texts = NDArray[np.object_]

T = TypeVar("T", bound=Hashable)


def offsets_of(counts: Ints) -> Ints:
    """Where each sequence starts, then the total: [2, 3] gives [0, 2, 5]."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=offsets[1:])
    return offsets


def ranges(starts: Ints, counts: Ints) -> Ints:
    """`arange(start, start + count)` for each pair, joined."""
    offsets = offsets_of(counts)
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(counts)


def factorize(values: Iterable[T]) -> tuple[list[T], Ints]:
    """The distinct values in the order in which they first appear, and each value's place there."""
    place_of: dict[T, int] = {}
    places = [place_of.setdefault(value, len(place_of)) for value in values]
    return list(place_of), np.array(places, np.int64)


def group_numbers(*columns: NDArray[Any]) -> Ints:
    """A number for each row, shared by the rows that are equal in every column. NaN equals NaN."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if column.dtype == object:
            places = factorize(column.tolist())[1]
        else:
            places = np.unique(column, return_inverse=True)[1]
        if places.any():
            numbers = np.unique(numbers * (places.max() + 1) + places, return_inverse=True)[1]
    return numbers
