"""Data sets as Parquet: a row for each test. Stored ones are named by their fingerprint and never change."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from roadrank.arrays import offsets_of
from roadrank.places import home, replacing
from roadrank.roads.geometry import Roads
from roadrank.roads.testset import NO_RESULT, SET_UP, Record, TestSet

FORMAT_VERSION = 1
_VERSION_KEY = b"roadrank.format"
_AMOUNTS = ("duration_s", *SET_UP)
_GROUP = 2048  # tests in a row group; Arrow takes several times a group's size to write or read it


def write(tests: TestSet, path: Path) -> None:
    tables = (_table(tests.take(rows)) for rows in np.array_split(np.arange(len(tests)), len(tests) // _GROUP + 1))
    first = next(tables)
    with (
        replacing(path) as draft,
        pq.ParquetWriter(draft, first.schema, use_dictionary=["campaign"], write_page_checksum=True) as writer,
    ):
        for table in chain([first], tables):
            writer.write_table(table)


def _table(tests: TestSet) -> pa.Table:
    offsets = pa.array(tests.roads.offsets)
    columns = {
        "id": pa.array(tests.ids, pa.string()),
        "x_m": pa.LargeListArray.from_arrays(offsets, tests.roads.points.real.astype(float)),
        "y_m": pa.LargeListArray.from_arrays(offsets, tests.roads.points.imag.astype(float)),
        "failed": pa.array(tests.failed, mask=tests.outcome == NO_RESULT),
        "campaign": pa.array(tests.campaign, pa.string()),
        "simulated": pa.array(tests.simulated),
    } | {name: pa.array(getattr(tests, name), mask=np.isnan(getattr(tests, name))) for name in _AMOUNTS}
    return pa.table(columns, metadata={_VERSION_KEY: str(FORMAT_VERSION)})


def read(path: Path) -> TestSet:
    return TestSet.of(list(records(path)))


def records(source: Path | BinaryIO) -> Iterator[Record]:
    file = pq.ParquetFile(source, page_checksum_verification=True)
    version = (file.schema_arrow.metadata or {}).get(_VERSION_KEY)
    if version is None:
        raise ValueError("this Parquet file is not a roadrank data set; `roadrank data import` makes one")
    if int(version) > FORMAT_VERSION:
        raise ValueError(f"it has data format {int(version)}; upgrade roadrank to read it")
    for group in range(file.num_row_groups):
        yield from _tests(file.read_row_group(group)).records()


def _tests(table: pa.Table) -> TestSet:
    x_m, y_m = table["x_m"].combine_chunks(), table["y_m"].combine_chunks()
    offsets = offsets_of(np.diff(x_m.offsets.to_numpy()))
    points = np.empty(offsets[-1], complex)
    points.real, points.imag = x_m.flatten().to_numpy(), y_m.flatten().to_numpy()
    return TestSet(
        ids=np.array(table["id"].to_pylist(), object),
        roads=Roads(points, offsets),
        outcome=np.array([NO_RESULT if failed is None else failed for failed in table["failed"].to_pylist()], np.int8),
        campaign=np.array(table["campaign"].to_pylist(), object),
        simulated=np.array(table["simulated"].to_pylist(), bool),
        **{name: np.array(table[name].to_pylist(), float) for name in _AMOUNTS},
    )


def stored_path(fingerprint: str) -> Path:
    return home() / "data" / f"{fingerprint}.parquet"


def keep(tests: TestSet) -> Path:
    """Stores the data set under the home folder, once."""
    path = stored_path(tests.fingerprint)
    if not path.exists():
        write(tests, path)
    return path
