"""Keeping the points of a large set of roads in a temporary file, to leave memory for training."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from roadrank.arrays import Bools, Ints, Points, offsets_of
from roadrank.roads.geometry import ROADS_IN_A_BLOCK, Roads

# By judgement: 160 MB, or 50,000 of SensoDat's roads. Fewer take little beside torch itself.
_MAX_POINTS_IN_MEMORY = 10_000_000
_POINT_BYTES = np.dtype(complex).itemsize


def spilled(roads: Roads, folder: Path) -> Roads:
    """The same roads. If they are many, their points lie in a file that ends with this process."""
    if roads.offsets[-1] <= _MAX_POINTS_IN_MEMORY:
        return roads
    folder.mkdir(parents=True, exist_ok=True)
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (the roads close it)
    for block in roads.blocks():
        file.write(np.ascontiguousarray(block.points, complex).data)
    return _RoadsInAFile(file, roads.offsets)


class _RoadsInAFile(Roads):
    """Reads only the roads that are asked for, until `points` is read."""

    _file: IO[bytes]
    _lock: threading.Lock

    def __init__(self, file: IO[bytes], offsets: Ints) -> None:
        # The dataclass is frozen, so its attributes cannot simply be assigned.
        vars(self).update(_file=file, _lock=threading.Lock(), offsets=offsets)
        weakref.finalize(self, file.close)

    @cached_property
    def points(self) -> Points:
        return self._read(0, len(self))

    def __getitem__(self, row: int) -> Points:
        return self._read(row, row + 1)

    def __reduce__(self) -> tuple[Any, ...]:
        """A sweep's workers cannot reach the file, so they are sent the points."""
        return Roads, (self._read(0, len(self)), self.offsets)

    def take(self, rows: Ints | Bools) -> Roads:
        numbers = np.flatnonzero(rows) if rows.dtype == bool else rows
        offsets = offsets_of(self.offsets[numbers + 1] - self.offsets[numbers])
        points = np.empty(offsets[-1], complex)
        for place, row in enumerate(numbers.tolist()):
            points[offsets[place] : offsets[place + 1]] = self[row]
        return Roads(points, offsets)

    def blocks(self, size: int = ROADS_IN_A_BLOCK) -> Iterator[Roads]:
        for start in range(0, len(self), size):
            end = min(start + size, len(self))
            yield Roads(self._read(start, end), self.offsets[start : end + 1] - self.offsets[start])

    def _read(self, start: int, end: int) -> Points:
        """The points of the roads from `start` up to `end`."""
        with self._lock:
            self._file.seek(self.offsets[start] * _POINT_BYTES)
            data = self._file.read((self.offsets[end] - self.offsets[start]) * _POINT_BYTES)
        return np.frombuffer(data, complex)
