"""Data sets as Parquet: a row for each test. Stored ones are named by their fingerprint and never change."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from roadrank.arrays import offsets_of
from roadrank.results.testset import MARGINS, NO_RESULT, SET_UP, Result, TestSet
from roadrank.roads.geometry import Roads
from roadrank.system.places import home, replacing

FORMAT_VERSION = 3
_VERSION_KEY, _FOLDER_KEY = b"roadrank.format", b"roadrank.folder"
_AMOUNTS, _TEXTS = ("duration_s", *SET_UP, *MARGINS), ("campaign", "source", "software")
_GROUP = 2048  # tests in a row group; Arrow takes several times a group's size to write or read it


def write(tests: TestSet, path: Path) -> None:
    metadata = {_VERSION_KEY: str(FORMAT_VERSION), _FOLDER_KEY: os.fsencode(path.resolve().parent)}
    groups = np.array_split(np.arange(len(tests)), len(tests) // _GROUP + 1)
    tables = (pa.table(_columns(tests.take(rows)), metadata=metadata) for rows in groups)
    first = next(tables)
    with (
        replacing(path) as draft,
        pq.ParquetWriter(
            draft, first.schema, use_dictionary=list(_TEXTS), write_page_checksum=True
        ) as writer,
    ):
        for table in chain([first], tables):
            writer.write_table(table)


def _columns(tests: TestSet) -> dict[str, pa.Array]:
    offsets, untimed = pa.array(tests.roads.offsets), np.isnan(tests.run_at)
    run_at_ms = np.nan_to_num(tests.run_at * 1000).round().astype(np.int64)
    return {
        "id": pa.array(tests.ids, pa.string()),
        "x_m": pa.LargeListArray.from_arrays(offsets, tests.roads.points.real.astype(float)),
        "y_m": pa.LargeListArray.from_arrays(offsets, tests.roads.points.imag.astype(float)),
        "failed": pa.array(tests.failed, mask=~tests.has_result),
        "simulated": pa.array(tests.simulated),
        "valid": pa.array(tests.valid),
        "run_at": pa.array(run_at_ms, pa.timestamp("ms", "UTC"), mask=untimed),
        "trajectory": pa.array(tests.trajectory, pa.large_binary()),
        **{name: pa.array(getattr(tests, name), pa.string()) for name in _TEXTS},
        **{
            name: pa.array(getattr(tests, name), mask=np.isnan(getattr(tests, name)))
            for name in _AMOUNTS
        },
    }


def read(path: Path) -> TestSet:
    return TestSet.of(list(records(path, path.resolve().parent)))


def records(source: Path | BinaryIO, folder: Path) -> Iterator[Result]:
    """`folder` is where the file lies now."""
    file = pq.ParquetFile(source, page_checksum_verification=True)
    metadata = file.schema_arrow.metadata or {}
    if (version := metadata.get(_VERSION_KEY)) is None:
        raise ValueError(
            "this Parquet file is not a roadrank data set; `roadrank data import` makes one"
        )
    if int(version) > FORMAT_VERSION:
        raise ValueError(f"it has data format {int(version)}; upgrade roadrank to read it")
    written_in = Path(os.fsdecode(metadata.get(_FOLDER_KEY, folder)))
    moved = cache(partial(_moved_source, written_in, folder))
    for group in range(file.num_row_groups):
        runs = _tests(file.read_row_group(group)).records()
        yield from (
            runs
            if written_in == folder
            else (run._replace(source=moved(run.source)) for run in runs)
        )


def _moved_source(old_folder: Path, new_folder: Path, source: str) -> str:
    """Where a source is now, if it was moved or copied along with the data set."""
    with suppress(ValueError, OSError):  # no source, or one on another drive
        moved = Path(os.path.normpath(new_folder / os.path.relpath(source, old_folder)))
        if moved.is_file() or any(
            parent.is_file() for parent in moved.parents
        ):  # the latter for an archive's member
            return str(moved)
    return source


def _tests(table: pa.Table) -> TestSet:
    def column(name: str, kind: type, default: object = None) -> Any:
        """Earlier formats lack the columns that have a default."""
        return np.array(
            table[name].to_pylist() if name in table.column_names else [default] * len(table), kind
        )

    x_m, y_m = table["x_m"].combine_chunks(), table["y_m"].combine_chunks()
    offsets = offsets_of(np.diff(x_m.offsets.to_numpy()))
    points = np.empty(offsets[-1], complex)
    points.real, points.imag = x_m.flatten().to_numpy(), y_m.flatten().to_numpy()
    if "run_at" in table.column_names:
        table = table.append_column("run_at_ms", table["run_at"].cast(pa.int64()))
    return TestSet(
        ids=column("id", object),
        roads=Roads(points, offsets),
        outcome=np.nan_to_num(column("failed", float), nan=NO_RESULT).astype(np.int8),
        simulated=column("simulated", bool),
        valid=column("valid", bool, True),
        run_at=column("run_at_ms", float, np.nan) / 1000,
        trajectory=column("trajectory", object, b""),
        **{name: column(name, object, "") for name in _TEXTS},
        **{name: column(name, float, np.nan) for name in _AMOUNTS},
    )


def stored_path(fingerprint: str) -> Path:
    return home() / "data" / f"{fingerprint}.parquet"


def keep(tests: TestSet) -> Path:
    """Stores the data set under the home folder, once."""
    path = stored_path(tests.fingerprint)
    if not path.exists():
        write(tests, path)
    return path
