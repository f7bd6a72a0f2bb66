"""Data sets as Parquet: a row for each test. Stored ones are named by their fingerprint and never change."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from roadrank.arrays import offsets_of
from roadrank.places import home, replacing
from roadrank.roads.geometry import Roads
from roadrank.roads.testset import NO_RESULT, SET_UP, TestSet

FORMAT_VERSION = 1
_VERSION_KEY = b"roadrank.format"
_AMOUNTS = ("duration_s", *SET_UP)


def write(tests: TestSet, path: Path) -> None:
    offsets = pa.array(tests.roads.offsets)
    columns = {
        "id": pa.array(tests.ids, pa.string()),
        "x_m": pa.LargeListArray.from_arrays(offsets, tests.roads.points.real.astype(float)),
        "y_m": pa.LargeListArray.from_arrays(offsets, tests.roads.points.imag.astype(float)),
        "failed": pa.array(tests.failed, mask=tests.outcome == NO_RESULT),
        "campaign": pa.array(tests.campaign, pa.string()),
        "simulated": pa.array(tests.simulated),
    } | {name: pa.array(getattr(tests, name), mask=np.isnan(getattr(tests, name))) for name in _AMOUNTS}
    table = pa.table(columns, metadata={_VERSION_KEY: str(FORMAT_VERSION)})
    with replacing(path) as draft:
        pq.write_table(table, draft, use_dictionary=["campaign"], write_page_checksum=True)


def read(source: Path | BinaryIO) -> TestSet:
    table = pq.ParquetFile(source, page_checksum_verification=True).read()
    version = (table.schema.metadata or {}).get(_VERSION_KEY)
    if version is None:
        raise ValueError("this Parquet file is not a roadrank data set; `roadrank data import` makes one")
    if int(version) > FORMAT_VERSION:
        raise ValueError(f"it has data format {int(version)}; upgrade roadrank to read it")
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
