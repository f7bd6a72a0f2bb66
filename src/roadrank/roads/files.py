"""From the paths that a user gives to one set of tests."""

import csv
import glob
import gzip
import io
import logging
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from roadrank import progress
from roadrank.errors import UserError
from roadrank.places import recorded_file
from roadrank.roads import copies, recorded
from roadrank.roads.readers import csv_points, csv_tests, json_tests, opendrive
from roadrank.roads.readers.values import NotTests
from roadrank.roads.testset import Record, TestSet

log = logging.getLogger(__name__)

# Unpacked. All of SensoDat is 0.5 GiB as one JSON file, and 2.5 GiB as OpenDRIVE.
MAX_FILE_BYTES = 2 * 2**30
MAX_ARCHIVE_BYTES = 32 * 2**30

_NOT_TESTS = ("sim_data", "__MACOSX")  # SensoDat's sensor logs, and what macOS adds to a zip
_LFS_POINTER = b"version https://git-lfs"
_NOT_PULLED = "it is only a Git LFS pointer to the real file; run `git lfs pull`, or `roadrank data fetch`"


def _parquet(path: PurePath, data: bytes) -> Iterable[Record]:
    from roadrank.roads import store  # pyarrow is slow to import, and no other format needs it

    return store.records(io.BytesIO(data), Path(path).resolve().parent)


_READERS: dict[str, Callable[[PurePath, bytes], Iterable[Record]]] = {
    ".json": json_tests.read,
    ".jsonl": json_tests.read,
    ".ndjson": json_tests.read,
    ".xodr": opendrive.read,
    ".xodrz": opendrive.read,
    ".csv": csv_points.read,
    ".tsv": csv_points.read,
    ".parquet": _parquet,
}


@dataclass(frozen=True)
class _File:
    path: PurePath  # as the user would write it
    source: str  # the same from any working folder
    size: int
    read_bytes: Callable[[], bytes]
    named: bool  # by the user, and not just found in a folder or archive
    recorded: str = ""  # the NAME, where this stands for `results:/NAME`


def read_tests(
    sources: Iterable[str | Path], skip_broken: bool = False, software: str = "", run_at: float = math.nan
) -> TestSet:
    """Reads files, folders, globs, zip archives and `results:/NAME`, which alone may hold no test.

    `software` and `run_at` are for the runs whose files do not say. Beside new files, a stored data set is the past,
    and takes neither.
    """
    sources, runs, counts = list(sources), list[Record](), []
    names = dict.fromkeys(name for source in sources if (name := recorded.name_in(source)))
    given = [source for source in sources if not recorded.name_in(source)]
    with ExitStack() as archives:
        paths = {
            path.resolve(): (path, named) for source in given for path, named in _expand(Path(source).expanduser())
        }
        files = [_File(PurePath(f"results:/{name}"), "", 0, bytes, True, name) for name in names]
        files += [file for real, (path, named) in paths.items() for file in _open(path, real, named, archives)]
        set_ups = _set_ups(files)
        files = [file for file in files if file.path.name != csv_tests.SET_UP_FILE]
        stated = {"software": software, "run_at": run_at}
        label_stored = (software or not math.isnan(run_at)) and all(map(_is_stored, files))
        with progress.task("reading", len(files), shown=len(files) > 200) as advance:
            for file in files:
                own = recorded.results(file.recorded) if file.recorded else _read(file, skip_broken)
                if _is_stored(file):
                    runs += (_completed(run, stated) for run in own) if label_stored else own
                else:
                    known = set_ups.get(file.path.parent, {}) | stated | {"source": file.source}
                    runs += (_completed(run, known) for run in own)
                counts.append(len(own))
                if file.recorded and not own:
                    log.info("Nothing is recorded for %s yet", file.recorded)
                advance()
    if not runs and (given or not names):
        raise UserError(f"there is no test in {', '.join(map(str, given)) or 'an empty list of files'}")
    paths_read, stored = [file.path for file in files], np.array([_is_stored(file) for file in files])
    return copies.merged(runs, paths_read, np.arange(len(files)).repeat(counts), stored.repeat(counts))


def find_files(sources: Iterable[str | Path]) -> list[Path]:
    """The files that `read_tests` would open."""
    paths = (recorded_file(name) if (name := recorded.name_in(source)) else Path(source) for source in sources)
    return [found for path in paths for found, _ in _expand(path.expanduser())]


def _is_stored(file: _File) -> bool:
    return bool(file.recorded) or _suffix(file.path) == ".parquet"


def _set_ups(files: list[_File]) -> dict[PurePath, dict[str, Any]]:
    """For each folder that describes how its tests were run, even if only some of them are read."""
    beside = {Path(folder, csv_tests.SET_UP_FILE) for folder in {file.path.parent for file in files}}
    readers: dict[PurePath, Callable[[], bytes]] = {path: path.read_bytes for path in beside if path.is_file()}
    readers |= {file.path: file.read_bytes for file in files if file.path.name == csv_tests.SET_UP_FILE}
    set_ups: dict[PurePath, dict[str, Any]] = {}
    for path, read in readers.items():
        try:
            set_ups[path.parent] = csv_tests.set_up(read())
        except ValueError as error:
            log.warning("Skipped %s: %s", path, "it gives no set-up" if isinstance(error, NotTests) else error)
    return set_ups


def _completed(run: Record, known: dict[str, Any]) -> Record:
    """With what its file does not say, and with text that can be stored: JSON and file names allow lone surrogates."""
    facts = run._asdict()
    facts |= {name: value for name, value in known.items() if facts[name] == "" or facts[name] != facts[name]}
    for name in ("id", "campaign", "source", "software"):
        facts[name] = facts[name].encode("utf-8", "backslashreplace").decode()
    return Record(**facts)


def _expand(source: Path, named: bool = True) -> list[tuple[Path, bool]]:
    if source.is_dir():
        found = sorted(path for path in source.rglob("*") if _is_wanted(path.relative_to(source)) and path.is_file())
        if not found and named:
            raise UserError(f"{source} holds no file that ends in {', '.join(_READERS)}")
        return [(path, False) for path in found]
    if source.exists():
        return [(source, named)]
    matches = sorted(map(Path, glob.glob(str(source), recursive=True))) if re.search(r"[*?[]", str(source)) else []
    wanted = [path for path in matches if path.is_dir() or (path.exists() and _suffix(path) in (*_READERS, ".zip"))]
    if not wanted:
        raise UserError(f"{source}: no such file or folder")
    return [found for path in wanted for found in _expand(path, named=False)]


def _suffix(path: PurePath) -> str:
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def _is_wanted(inner: PurePath) -> bool:
    return _suffix(inner) in _READERS and not any(part[0] == "." or part in _NOT_TESTS for part in inner.parts)


def _open(path: Path, real: Path, named: bool, archives: ExitStack) -> Iterator[_File]:
    if path.suffix.lower() != ".zip":
        yield _File(path, str(real), path.stat().st_size, path.read_bytes, named)
        return
    try:
        archive = archives.enter_context(zipfile.ZipFile(path))
    except (OSError, zipfile.BadZipFile) as error:
        is_pointer = path.stat().st_size < 1024 and path.read_bytes().startswith(_LFS_POINTER)
        raise UserError(f"{path}: {_NOT_PULLED if is_pointer else error}") from error
    members = [member for member in archive.infolist() if not member.is_dir() and _is_wanted(PurePath(member.filename))]
    if not members:
        raise UserError(f"{path} holds no file that ends in {', '.join(_READERS)}")
    if sum(member.file_size for member in members) > MAX_ARCHIVE_BYTES:
        raise UserError(f"{path} unpacks to more than {MAX_ARCHIVE_BYTES / 2**30:g} GiB of tests")
    for member in sorted(members, key=lambda member: PurePath(member.filename).parts):
        inner = member.filename.lstrip("/")
        yield _File(path / inner, str(real / inner), member.file_size, partial(_unpack, archive, member), False)


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)  # without a size, zipfile inflates all that there is before it checks


def _read(file: _File, skip_broken: bool) -> list[Record]:
    try:
        # A pipe, such as /dev/stdin, has no suffix.
        if (reader := _READERS.get(_suffix(file.path) or ".json")) is None:
            raise ValueError(f"its name must end in {', '.join(_READERS)}, .gz after one of those, or .zip")
        return list(reader(file.path, _contents(file)))
    except NotTests as error:
        if file.named:
            raise UserError(f"{file.path}: {error}") from error
        cause = str(error)
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile, csv.Error) as error:
        cause = (
            f"not UTF-8 text (at byte {error.start}); save it as UTF-8"
            if isinstance(error, UnicodeDecodeError)
            else str(error)
        )
        if not skip_broken:
            raise UserError(f"{file.path}: {cause}") from error
    log.warning("Skipped %s: %s", file.path, cause)
    return []


def _contents(file: _File) -> bytes:
    size, data = file.size, b""
    if size <= MAX_FILE_BYTES:
        data = file.read_bytes()
    if data.startswith(_LFS_POINTER):
        raise ValueError(_NOT_PULLED)
    if data and file.path.suffix.lower() in (".gz", ".xodrz"):
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            size = stream.seek(MAX_FILE_BYTES + 1)  # measures it without keeping it
        data = gzip.decompress(data) if size <= MAX_FILE_BYTES else b""
    if size > MAX_FILE_BYTES:
        raise ValueError(f"it holds more than {MAX_FILE_BYTES / 2**30:g} GiB; split it into several files")
    return data
