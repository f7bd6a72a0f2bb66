"""From the paths that a user gives to the files behind them, in folders and archives."""

import glob
import gzip
import io
import os
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path, PurePath

from roadrank.errors import UserError

# Limits on the unpacked size, against a small archive that unpacks without end. They leave room
# for all of SensoDat, which is 0.5 GiB as one JSON file and 2.5 GiB as OpenDRIVE files.
MAX_FILE_BYTES = 2 * 2**30
MAX_ARCHIVE_BYTES = 32 * 2**30

_SKIPPED_FOLDERS = ("sim_data", "__MACOSX")  # SensoDat's sensor logs, and what macOS adds to a zip
_GZIP_SUFFIXES = (".gz", ".xodrz")
_LFS_POINTER_START = b"version https://git-lfs"
_LFS_POINTER_MAX_BYTES = 1024  # by Git LFS's specification
_LFS_ADVICE = (
    "it is only a Git LFS pointer to the real file; run `git lfs pull`, or `roadrank data fetch`"
)


@dataclass(frozen=True)
class File:
    """A file on disk or in an archive, not read yet. It can be sent to another process."""

    path: PurePath  # as the user would write it
    source: str  # the absolute path, which is the same from any working folder
    size: int
    read_bytes: Callable[[], bytes]
    named: bool  # the user named this very file, and not a folder, glob or archive that holds it

    @property
    def suffix(self) -> str:
        return _suffix(self.path)

    @property
    def is_plain(self) -> bool:
        """Whether its contents lie at its path as they are, so that they can be read in parts."""
        is_packed = self.path.suffix.lower() in _GZIP_SUFFIXES or not Path(self.path).is_file()
        return not is_packed and self.size >= _LFS_POINTER_MAX_BYTES

    def contents(self) -> bytes:
        """The file's bytes, unpacked if it is gzipped."""
        _check_size(self.size)
        data = self.read_bytes()
        if data.startswith(_LFS_POINTER_START):
            raise ValueError(_LFS_ADVICE)
        if data and self.path.suffix.lower() in _GZIP_SUFFIXES:
            return _gunzip(data)
        return data


class _Archive(zipfile.ZipFile):
    """A zip file that can be sent to another process, which opens it again."""

    def __reduce__(self) -> tuple[object, ...]:
        return _open_once, (self.filename,)


@cache
def _open_once(path: str) -> _Archive:
    return _Archive(path)


def expand(source: Path, suffixes: Collection[str], named: bool = True) -> list[tuple[Path, bool]]:
    """Each file that a path, folder or glob stands for, and whether the user named that file."""
    if source.is_dir():
        paths = _files_under(source, suffixes)
        if named and not paths:
            raise UserError(f"{source} holds no file that ends in {', '.join(suffixes)}")
        return [(path, False) for path in paths]
    if source.exists():
        return [(source, named)]
    matches = _glob_matches(source, suffixes)
    if not matches:
        raise UserError(f"{source}: no such file or folder")
    return [file for match in matches for file in expand(match, suffixes, named=False)]


def files_in(
    path: Path, real: Path, named: bool, suffixes: Collection[str], archives: ExitStack
) -> Iterator[File]:
    """The file itself, or a zip archive's members.

    `real` is the resolved path. An archive stays open until `archives` is closed.
    """
    if path.suffix.lower() != ".zip":
        yield File(path, str(real), path.stat().st_size, path.read_bytes, named)
        return
    archive = archives.enter_context(_open_archive(path))
    for inner_path, member in _wanted_members(archive, path, suffixes):
        read_bytes = partial(_unpack, archive, member)
        source = str(real / inner_path)
        yield File(path / inner_path, source, member.file_size, read_bytes, named=False)


def _files_under(folder: Path, suffixes: Collection[str]) -> list[Path]:
    wanted = (path for path in folder.rglob("*") if _is_wanted(path.relative_to(folder), suffixes))
    return sorted(path for path in wanted if path.is_file())


def _glob_matches(pattern: Path, suffixes: Collection[str]) -> list[Path]:
    """The folders, archives and files of tests that match."""
    if not re.search(r"[*?[]", str(pattern)):
        return []
    matches = sorted(map(Path, glob.glob(str(pattern), recursive=True)))
    readable = (*suffixes, ".zip")
    return [
        path for path in matches if path.is_dir() or (path.exists() and _suffix(path) in readable)
    ]


def _open_archive(path: Path) -> _Archive:
    try:
        return _Archive(path)
    except (OSError, zipfile.BadZipFile) as error:
        is_small = path.stat().st_size < _LFS_POINTER_MAX_BYTES
        if is_small and path.read_bytes().startswith(_LFS_POINTER_START):
            raise UserError(f"{path}: {_LFS_ADVICE}") from error
        raise UserError(f"{path} cannot be opened as a zip archive: {error}") from error


def _wanted_members(
    archive: zipfile.ZipFile, path: Path, suffixes: Collection[str]
) -> list[tuple[PurePath, zipfile.ZipInfo]]:
    """Each member that may hold tests, after its path in the archive, in the order of the paths."""
    members = []
    for member in archive.infolist():
        inner_path = PurePath(member.filename.lstrip("/"))
        if not member.is_dir() and _is_wanted(inner_path, suffixes):
            members.append((inner_path, member))
    if not members:
        raise UserError(f"{path} holds no file that ends in {', '.join(suffixes)}")
    if sum(member.file_size for _, member in members) > MAX_ARCHIVE_BYTES:
        raise UserError(f"{path} unpacks to more than {MAX_ARCHIVE_BYTES / 2**30:g} GiB; split it")
    return sorted(members, key=lambda path_and_member: path_and_member[0].parts)


def _suffix(path: PurePath) -> str:
    """In lower case, and without a last `.gz`."""
    name = path.name.lower().removesuffix(".gz")
    _, suffix = os.path.splitext(name)  # noqa: PTH122 (a new Path takes ten times as long)
    return suffix


def _is_wanted(inner_path: PurePath, suffixes: Collection[str]) -> bool:
    if _suffix(inner_path) not in suffixes:
        return False
    return not any(part.startswith(".") or part in _SKIPPED_FOLDERS for part in inner_path.parts)


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise ValueError(
            f"it holds more than {MAX_FILE_BYTES / 2**30:g} GiB; split it into several files"
        )


def _gunzip(data: bytes) -> bytes:
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
        size_bytes = stream.seek(MAX_FILE_BYTES + 1)  # measures the contents without keeping them
    _check_size(size_bytes)
    return gzip.decompress(data)


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as stream:
        # Without a size, zipfile inflates everything before it notices a false declared size.
        return stream.read(member.file_size + 1)
