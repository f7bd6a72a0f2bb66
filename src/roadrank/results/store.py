"""Data sets as Parquet, a row for each run. Stored ones are named by their fingerprint."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from roadrank.arrays import Points, factorize, offsets_of
from roadrank.results.conditions import SET_UP_NUMBERS
from roadrank.results.result import COLUMNS, MARGINS, NO_RESULT, Result
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import Roads
from roadrank.system.places import atomic_write, home

FORMAT_VERSION = 4

_VERSION_KEY = b"roadrank.format"
_FOLDER_KEY = b"roadrank.folder"  # where the file was written, so that its sources can follow it
_NUMBERS = ("duration_s", *SET_UP_NUMBERS, *MARGINS, "sorted_at")
_TEXTS = ("campaign", "source", "software", "branch", "params")
_ROWS_IN_A_GROUP = 2048  # about 6 MB; Arrow takes several times a group's size to write or read it


class _RoadCollector:
    """Copies each distinct road into one array, which is made beforehand."""

    def __init__(self, most_points: int) -> None:
        self._points = np.empty(most_points, complex)  # what is never written takes no RAM
        self._offsets = [0]
        self._index_by_digest: dict[bytes, int] = {}

    def add(self, road: Points) -> int:
        """Gives its index among the distinct roads."""
        digest = hashlib.sha256(road.tobytes()).digest()
        if digest not in self._index_by_digest:
            self._index_by_digest[digest] = len(self._index_by_digest)
            start = self._offsets[-1]
            self._points[start : start + len(road)] = road
            self._offsets.append(start + len(road))
        return self._index_by_digest[digest]

    def roads(self) -> Roads:
        return Roads(self._points[: self._offsets[-1]], np.array(self._offsets, np.int64))


def stored_path(fingerprint: str) -> Path:
    return home() / "data" / f"{fingerprint}.parquet"


def keep(tests: TestSet) -> Path:
    """Stores the data set under the home folder, once."""
    path = stored_path(tests.fingerprint)
    if not path.exists():
        write(tests, path)
    return path


def write(tests: TestSet, path: Path) -> None:
    metadata = {_VERSION_KEY: str(FORMAT_VERSION), _FOLDER_KEY: os.fsencode(path.resolve().parent)}
    schema = _to_table(TestSet.of([])).schema.with_metadata(metadata)
    row_groups = np.array_split(np.arange(len(tests)), len(tests) // _ROWS_IN_A_GROUP + 1)
    with (
        atomic_write(path) as draft,
        pq.ParquetWriter(
            draft, schema, use_dictionary=list(_TEXTS), write_page_checksum=True
        ) as writer,
    ):
        for rows in row_groups:
            writer.write_table(_to_table(tests.take(rows)))


def read(path: Path, contents: BinaryIO | None = None) -> TestSet:
    """`contents` stands in for the file where that is compressed or in an archive."""
    file = pq.ParquetFile(contents or path, page_checksum_verification=True)
    metadata = file.schema_arrow.metadata or {}
    if _VERSION_KEY not in metadata:
        raise ValueError(
            "this Parquet file is not a roadrank data set; `roadrank data import` makes one"
        )
    version = int(metadata[_VERSION_KEY])
    if version > FORMAT_VERSION:
        raise ValueError(f"it has data format {version}; upgrade roadrank to read it")

    tests = _read_tests(file)

    folder = path.resolve().parent
    written_in = Path(os.fsdecode(metadata.get(_FOLDER_KEY, folder)))
    if written_in == folder:
        return tests
    sources, source_index = factorize(tests.source.tolist())
    moved = [_moved_source(source, written_in, folder) for source in sources]
    return replace(tests, source=np.array(moved, object)[source_index])


def _moved_source(source: str, old_folder: Path, new_folder: Path) -> str:
    """Where a source is now, if it was moved or copied along with the data set."""
    with suppress(ValueError, OSError):  # no source, or one on another drive
        moved = Path(os.path.normpath(new_folder / os.path.relpath(source, old_folder)))
        in_an_archive = any(parent.is_file() for parent in moved.parents)
        if moved.is_file() or in_an_archive:
            return str(moved)
    return source


def _to_table(tests: TestSet) -> pa.Table:
    offsets = pa.array(tests.roads.offsets)
    points = tests.roads.points
    run_at_ms = np.nan_to_num(tests.run_at * 1000).round().astype(np.int64)
    columns = {
        "id": pa.array(tests.ids, pa.string()),
        "x_m": pa.LargeListArray.from_arrays(offsets, points.real.astype(float)),
        "y_m": pa.LargeListArray.from_arrays(offsets, points.imag.astype(float)),
        "failed": pa.array(tests.failed, mask=~tests.has_result),
        "simulated": pa.array(tests.simulated),
        "valid": pa.array(tests.valid),
        "run_at": pa.array(run_at_ms, pa.timestamp("ms", "UTC"), mask=np.isnan(tests.run_at)),
        "trajectory": pa.array(tests.trajectory, pa.large_binary()),
    }
    for name in _TEXTS:
        columns[name] = pa.array(getattr(tests, name), pa.string())
    for name in _NUMBERS:
        columns[name] = pa.array(getattr(tests, name), mask=np.isnan(getattr(tests, name)))
    return pa.table(columns)


def _read_tests(file: pq.ParquetFile) -> TestSet:
    """A group of rows at a time, so that the points of a large data set are held only once."""
    if not file.metadata.num_rows:
        return TestSet.of([])
    collector = _RoadCollector(_count_points(file))
    road_index = []
    parts = []
    for number in range(file.num_row_groups):
        table = file.read_row_group(number)
        road_index += [collector.add(road) for road in _roads(table)]
        parts.append(_columns(table))
    columns = {name: np.concatenate([part[name] for part in parts]) for name in ("ids", *COLUMNS)}
    return TestSet(distinct_roads=collector.roads(), road_index=np.array(road_index), **columns)


def _count_points(file: pq.ParquetFile) -> int:
    """From the file's footer. An empty road counts as one point."""
    paths = [column.path for column in file.schema]
    x_column = next(number for number, path in enumerate(paths) if path.startswith("x_m."))
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    return sum(group.column(x_column).num_values for group in groups)


def _columns(table: pa.Table) -> dict[str, Any]:
    """All but the roads."""
    columns: dict[str, Any] = {
        name: _column(table, name)
        for name in ("simulated", "valid", "trajectory", *_TEXTS, *_NUMBERS)
    }
    failed = np.array(table["failed"].to_pylist(), float)
    columns["outcome"] = np.nan_to_num(failed, nan=NO_RESULT).astype(np.int8)

    columns["run_at"] = np.full(len(table), np.nan)
    if "run_at" in table.column_names:
        columns["run_at"] = np.array(table["run_at"].cast(pa.int64()).to_pylist(), float) / 1000

    columns["ids"] = np.array(table["id"].to_pylist(), object)
    return columns


def _column(table: pa.Table, name: str) -> Any:
    """A column that an earlier format lacks is filled with the default of a result."""
    if name not in table.column_names:
        return np.array([Result._field_defaults[name]] * len(table), COLUMNS[name])
    return table[name].to_numpy().astype(COLUMNS[name])


def _roads(table: pa.Table) -> Roads:
    x_m = table["x_m"].combine_chunks()
    y_m = table["y_m"].combine_chunks()
    offsets = offsets_of(np.diff(x_m.offsets.to_numpy()))
    points = np.empty(offsets[-1], complex)
    points.real = x_m.flatten().to_numpy()
    points.imag = y_m.flatten().to_numpy()
    return Roads(points, offsets)
