"""From the paths that a user gives to one set of tests."""

import csv
import io
import logging
import math
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np

from roadrank.errors import UserError
from roadrank.results import copies, recorded
from roadrank.results.conditions import UNKNOWN, SetUp
from roadrank.results.readers import csv_points, csv_tests, json_tests, opendrive
from roadrank.results.readers.values import NotTests
from roadrank.results.sources import File, expand, files_in
from roadrank.results.testset import Result, TestSet
from roadrank.system import progress
from roadrank.system.places import recorded_file
from roadrank.system.processes import Pools, cores

log = logging.getLogger(__name__)

_PARALLEL_FROM_BYTES = 200 * 2**20  # below this, starting the processes takes longer than they save
_MOST_PROCESSES = 8  # more would wait for this one, which gathers what they read


def _parquet(path: PurePath, data: bytes) -> Iterable[Result]:
    from roadrank.results import store  # pyarrow is slow to import, and no other format needs it

    return store.records(io.BytesIO(data), Path(path).resolve().parent)


_READERS: dict[str, Callable[[PurePath, bytes], Iterable[Result]]] = {
    ".json": json_tests.read,
    ".jsonl": json_tests.read,
    ".ndjson": json_tests.read,
    ".xodr": opendrive.read,
    ".xodrz": opendrive.read,
    ".csv": csv_points.read,
    ".tsv": csv_points.read,
    ".parquet": _parquet,
}


class _Unread(NamedTuple):
    cause: str
    broken: bool  # and not just a sound file of something else


def read_tests(
    sources: Iterable[str | Path],
    skip_broken: bool = False,
    software: str = "",
    run_at: float = math.nan,
    set_up: SetUp = UNKNOWN,
    parallel: bool = False,
) -> TestSet:
    """Reads files, folders, globs, zip archives and `results:/NAME`, which alone may hold no test.

    `software`, `run_at` and `set_up` are for the runs whose files do not say. Beside new files, a stored data set is
    the past, and takes none of them. `parallel` starts processes for a large job, which import the main module again.
    """
    sources, runs, counts = list(sources), list[Result](), []
    names = dict.fromkeys(name for source in sources if (name := recorded.name_in(source)))
    given = [source for source in sources if not recorded.name_in(source)]
    with ExitStack() as stack:
        paths = {path.resolve(): (path, named) for path, named in _expanded(given)}
        files = [File(PurePath(f"results:/{name}"), "", 0, bytes, True, name) for name in names]
        files += [
            own
            for real, (path, named) in paths.items()
            for own in files_in(path, real, named, _READERS, stack)
        ]
        set_ups = _set_ups(files)
        files = [file for file in files if file.path.name != csv_tests.SET_UP_FILE]
        stated = {"software": software, "run_at": run_at} | set_up.stated
        label_stored = (software or not math.isnan(run_at) or set_up.stated) and all(
            map(_is_stored, files)
        )
        with progress.task("reading", len(files), shown=len(files) > 200) as advance:
            for file, read in zip(files, _read_all(files, parallel, stack), strict=True):
                own = _runs_of(file, read, skip_broken)
                if _is_stored(file):
                    runs += (_completed(run, stated) for run in own) if label_stored else own
                else:
                    known = stated | set_ups.get(file.path.parent, {}) | {"source": file.source}
                    runs += (_completed(run, known) for run in own)
                counts.append(len(own))
                if file.recorded and not own:
                    log.info("Nothing is recorded for %s yet", file.recorded)
                advance()
    if not runs and (given or not names):
        raise UserError(
            f"there is no test in {', '.join(map(str, given)) or 'an empty list of files'}"
        )
    paths_read, stored = (
        [file.path for file in files],
        np.array([_is_stored(file) for file in files]),
    )
    return copies.merged(
        runs, paths_read, np.arange(len(files)).repeat(counts), stored.repeat(counts)
    )


def find_files(sources: Iterable[str | Path]) -> list[Path]:
    """The files that `read_tests` would open."""
    paths = (
        recorded_file(name) if (name := recorded.name_in(source)) else Path(source)
        for source in sources
    )
    return [found for found, _ in _expanded(paths)]


def _expanded(sources: Iterable[str | Path]) -> list[tuple[Path, bool]]:
    return [found for source in sources for found in expand(Path(source).expanduser(), _READERS)]


def _is_stored(file: File) -> bool:
    return bool(file.recorded) or file.suffix == ".parquet"


def _set_ups(files: list[File]) -> dict[PurePath, dict[str, Any]]:
    """For each folder that describes how its tests were run, even if only some of them are read."""
    beside = {
        Path(folder, csv_tests.SET_UP_FILE) for folder in {file.path.parent for file in files}
    }
    readers: dict[PurePath, Callable[[], bytes]] = {
        path: path.read_bytes for path in beside if path.is_file()
    }
    readers |= {
        file.path: file.read_bytes for file in files if file.path.name == csv_tests.SET_UP_FILE
    }
    set_ups: dict[PurePath, dict[str, Any]] = {}
    for path, read in readers.items():
        try:
            set_ups[path.parent] = csv_tests.set_up(read())
        except ValueError as error:
            log.warning(
                "Skipped %s: %s",
                path,
                "it gives no set-up" if isinstance(error, NotTests) else error,
            )
    return set_ups


def _completed(run: Result, known: dict[str, Any]) -> Result:
    """With what its file does not say, and with text that can be stored: JSON and file names allow lone surrogates."""
    facts = run._asdict()
    facts |= {
        name: value
        for name, value in known.items()
        if facts[name] == "" or facts[name] != facts[name]
    }
    for name in ("id", "campaign", "source", "software"):
        facts[name] = facts[name].encode("utf-8", "backslashreplace").decode()
    return Result(**facts)


def _read_all(
    files: list[File], parallel: bool, stack: ExitStack
) -> Iterator[list[Result] | _Unread]:
    count = min(cores(), _MOST_PROCESSES)
    if (
        not parallel
        or count == 1
        or len(files) < 100
        or sum(file.size for file in files) < _PARALLEL_FROM_BYTES
    ):
        return map(_read, files)
    pool = stack.enter_context(closing(Pools())).new(count)
    return pool.map(_read, files, chunksize=min(len(files) // (4 * count), 128))


def _read(file: File) -> list[Result] | _Unread:
    if file.recorded:
        return recorded.results(file.recorded)
    try:
        # A pipe, such as /dev/stdin, has no suffix.
        if (reader := _READERS.get(file.suffix or ".json")) is None:
            raise ValueError(
                f"its name must end in {', '.join(_READERS)}, .gz after one of those, or .zip"
            )
        return list(reader(file.path, file.contents()))
    except UnicodeDecodeError as error:
        return _Unread(f"not UTF-8 text (at byte {error.start}); save it as UTF-8", broken=True)
    except (
        OSError,
        EOFError,
        ValueError,
        RuntimeError,
        zlib.error,
        zipfile.BadZipFile,
        csv.Error,
    ) as error:
        return _Unread(str(error), broken=not isinstance(error, NotTests))


def _runs_of(file: File, read: list[Result] | _Unread, skip_broken: bool) -> list[Result]:
    if isinstance(read, list):
        return read
    if not skip_broken if read.broken else file.named:
        raise UserError(f"{file.path}: {read.cause}")
    log.warning("Skipped %s: %s", file.path, read.cause)
    return []
