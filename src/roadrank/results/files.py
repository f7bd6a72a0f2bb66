"""From the paths that a user gives to one set of tests."""

import csv
import io
import logging
import math
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np

from roadrank.arrays import Bools
from roadrank.errors import UserError
from roadrank.results import copies, location
from roadrank.results.conditions import UNKNOWN, SetUp, params_text
from roadrank.results.readers import csv_points, csv_tests, json_tests, opendrive
from roadrank.results.readers.values import NotTests
from roadrank.results.result import Result, is_unstated
from roadrank.results.sources import File, expand, files_in
from roadrank.results.testset import TestSet
from roadrank.system import progress
from roadrank.system.processes import Pools, cores

log = logging.getLogger(__name__)

# Below these, starting the processes takes longer than they save (benchmarks/commands.py).
_PARALLEL_FROM_BYTES = 200 * 2**20
_PARALLEL_FROM_FILES = 100
_MOST_PROCESSES = 8  # by judgement: more would wait for this one, which gathers what they read
_MOST_FILES_IN_A_TASK = 128
_PROGRESS_FROM_FILES = 200

_READERS: dict[str, Callable[[PurePath, bytes], list[Result]]] = {
    ".json": json_tests.read,
    ".jsonl": json_tests.read,
    ".ndjson": json_tests.read,
    ".xodr": opendrive.read,
    ".xodrz": opendrive.read,
    ".csv": csv_points.read,
    ".tsv": csv_points.read,
}
_DATA_SET_SUFFIX = ".parquet"
_SUFFIXES = (*_READERS, _DATA_SET_SUFFIX)
_READING_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    zipfile.BadZipFile,
    csv.Error,
)


class _Unread(NamedTuple):
    cause: str
    broken: bool  # and not just a sound file of something else


Contents = list[Result] | TestSet  # of a user's file, or of a stored data set or the record


def read_tests(
    sources: Iterable[str | Path],
    skip_broken: bool = False,
    software: str = "",
    run_at: float = math.nan,
    set_up: SetUp = UNKNOWN,
    parallel: bool = False,
    branch: str = "",
    trajectories: bool = True,
) -> TestSet:
    """Reads files, folders, globs, zip archives and `results:/NAME`, which alone may hold no test.

    `software`, `branch`, `run_at` and `set_up` are for the runs whose files do not say. Beside new
    files, a stored data set is the past, and takes none of them. `parallel` starts processes for a
    large job, which import the main module again. Without `trajectories`, the record's are not
    read, which saves most of a long record's time and memory.
    """
    record_names, paths = _record_names_and_paths(sources)
    contents: dict[PurePath, Contents] = {}
    for name in record_names:
        contents[PurePath(f"results:/{name}")] = _read_record(name, trajectories)
    contents |= _read_files(paths, skip_broken, parallel)

    counts = np.array([len(runs) for runs in contents.values()], np.int64)
    if not counts.sum() and (paths or not record_names):
        named = ", ".join(map(str, paths)) or "an empty list of files"
        raise UserError(f"there is no test in {named}")

    stored = np.array([isinstance(runs, TestSet) for runs in contents.values()])
    provenance = copies.Provenance(np.arange(len(counts)).repeat(counts), stored.repeat(counts))
    tests = _joined(contents.values())

    given = {"software": software, "branch": branch, "run_at": run_at} | set_up.numbers
    given["params"] = params_text(set_up.params)
    tests = _with_defaults(tests, given, ~provenance.stored | stored.all())
    return copies.without_copies(tests, provenance, list(contents))


def find_files(paths: Iterable[str | Path]) -> list[Path]:
    """The files that `read_tests` would open for these paths."""
    return [path for path, _ in _expanded(paths)]


def _record_names_and_paths(sources: Iterable[str | Path]) -> tuple[list[str], list[str | Path]]:
    names = []
    paths = []
    for source in sources:
        name = location.name_in(source)
        if name is None:
            paths.append(source)
        elif name not in names:
            names.append(name)
    return names, paths


def _expanded(paths: Iterable[str | Path]) -> list[tuple[Path, bool]]:
    """Each file behind the paths, and whether the user named it."""
    return [file for path in paths for file in expand(Path(path).expanduser(), _SUFFIXES)]


def _read_record(name: str, trajectories: bool) -> TestSet:
    from roadrank.results import recorded  # SQLAlchemy is slow to import, and only this needs it

    runs = recorded.read(name, trajectories=trajectories)
    if not len(runs):
        log.info("Nothing is recorded for %s yet", name)
    return runs


def _read_files(
    paths: list[str | Path], skip_broken: bool, parallel: bool
) -> dict[PurePath, Contents]:
    by_real_path = {path.resolve(): (path, named) for path, named in _expanded(paths)}
    contents: dict[PurePath, Contents] = {}
    with ExitStack() as stack:
        files: list[File] = []
        for real_path, (path, named) in by_real_path.items():
            files += files_in(path, real_path, named, _SUFFIXES, stack)
        folder_set_ups = _folder_set_ups(files)
        files = [file for file in files if file.path.name != csv_tests.SET_UP_FILE]

        shown = len(files) > _PROGRESS_FROM_FILES
        advance = stack.enter_context(progress.task("reading", len(files), shown))
        for file, runs in zip(files, _read_each(files, parallel, stack), strict=True):
            if isinstance(runs, _Unread):
                _refuse_or_skip(file, runs, skip_broken)
            elif isinstance(runs, TestSet):
                contents[file.path] = runs
            else:
                known = folder_set_ups.get(file.path.parent, {}) | {"source": file.source}
                contents[file.path] = [_completed(run, known) for run in runs]
            advance()
    return contents


def _folder_set_ups(files: list[File]) -> dict[PurePath, dict[str, Any]]:
    """For each folder that describes how its tests were run, even if only some of them are read."""
    readers: dict[PurePath, Callable[[], bytes]] = {}
    for folder in {file.path.parent for file in files}:
        description = Path(folder, csv_tests.SET_UP_FILE)
        if description.is_file():
            readers[description] = description.read_bytes
    for file in files:  # those in an archive
        if file.path.name == csv_tests.SET_UP_FILE:
            readers[file.path] = file.read_bytes

    set_ups: dict[PurePath, dict[str, Any]] = {}
    for path, read_bytes in readers.items():
        try:
            set_ups[path.parent] = csv_tests.set_up(read_bytes())
        except NotTests:
            log.warning("Skipped %s: it has no risk factor, speed limit or tolerance", path)
        except ValueError as error:
            log.warning("Skipped %s: %s", path, error)
    return set_ups


def _read_each(files: list[File], parallel: bool, stack: ExitStack) -> Iterator[Contents | _Unread]:
    processes = min(cores(), _MOST_PROCESSES)
    size = sum(file.size for file in files)
    is_large = len(files) >= _PARALLEL_FROM_FILES and size >= _PARALLEL_FROM_BYTES
    if not (parallel and is_large and processes > 1):
        return map(_read, files)
    pool = stack.enter_context(closing(Pools())).new(processes)
    files_in_a_task = min(len(files) // (4 * processes), _MOST_FILES_IN_A_TASK)
    return pool.map(_read, files, chunksize=files_in_a_task)


def _read(file: File) -> Contents | _Unread:
    suffix = file.suffix or ".json"  # a pipe, such as /dev/stdin, has none
    if suffix not in _SUFFIXES:
        endings = f"{', '.join(_SUFFIXES)}, .gz after one of those, or .zip"
        return _Unread(f"its name must end in {endings}", broken=True)
    try:
        if suffix == _DATA_SET_SUFFIX:
            from roadrank.results import store  # pyarrow is slow to import, and only this needs it

            return store.read(
                Path(file.path), None if file.is_plain else io.BytesIO(file.contents())
            )
        return _READERS[suffix](file.path, file.contents())
    except UnicodeDecodeError as error:
        return _Unread(f"not UTF-8 text (at byte {error.start}); save it as UTF-8", broken=True)
    except _READING_ERRORS as error:
        return _Unread(str(error), broken=not isinstance(error, NotTests))


def _refuse_or_skip(file: File, unread: _Unread, skip_broken: bool) -> None:
    """A sound file of something else is skipped only if the user did not name it."""
    may_skip = skip_broken if unread.broken else not file.named
    if not may_skip:
        raise UserError(f"{file.path}: {unread.cause}")
    log.warning("Skipped %s: %s", file.path, unread.cause)


def _completed(run: Result, known: dict[str, Any]) -> Result:
    """With the known facts that its file does not state."""
    facts = run._asdict()
    for name, value in known.items():
        if is_unstated(facts[name]):
            facts[name] = value
    for name in ("id", "campaign", "source", "software", "branch"):
        facts[name] = _storable(facts[name])
    return Result(**facts)


def _with_defaults(tests: TestSet, given: dict[str, Any], rows: Bools) -> TestSet:
    """With the given facts in those of these rows that do not state them."""
    columns = {}
    for name, value in given.items():
        if not is_unstated(value):
            columns[name] = getattr(tests, name).copy()
            lacking = rows & is_unstated(columns[name])
            columns[name][lacking] = _storable(value) if isinstance(value, str) else value
    return replace(tests, **columns)


def _storable(text: str) -> str:
    """JSON and file names allow lone surrogates, which Parquet and SQLite do not."""
    return text.encode("utf-8", "backslashreplace").decode()


def _joined(contents: Iterable[Contents]) -> TestSet:
    """In their order. A set for each of thousands of small files would be slow."""
    parts: list[Contents] = []
    for runs in contents:
        if isinstance(runs, list) and parts and isinstance(parts[-1], list):
            parts[-1] += runs
        elif len(runs):
            parts.append(runs)
    return TestSet.join([TestSet.of(part) if isinstance(part, list) else part for part in parts])
