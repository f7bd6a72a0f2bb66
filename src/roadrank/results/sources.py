"""From the paths that a user gives to the files behind them, in folders and archives, and to their bytes."""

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

# Unpacked. All of SensoDat is 0.5 GiB as one JSON file, and 2.5 GiB as OpenDRIVE.
MAX_FILE_BYTES = 2 * 2**30
MAX_ARCHIVE_BYTES = 32 * 2**30

_NOT_TESTS = ("sim_data", "__MACOSX")  # SensoDat's sensor logs, and what macOS adds to a zip
_LFS_POINTER = b"version https://git-lfs"
_NOT_PULLED = (
    "it is only a Git LFS pointer to the real file; run `git lfs pull`, or `roadrank data fetch`"
)


@dataclass(frozen=True)
class File:
    """It can be sent to another process."""

    path: PurePath  # as the user would write it
    source: str  # the same from any working folder
    size: int
    read_bytes: Callable[[], bytes]
    named: bool  # by the user, and not just found in a folder or archive
    recorded: str = ""  # the NAME, where this stands for `results:/NAME`

    @property
    def suffix(self) -> str:
        return _suffix(self.path)

    def contents(self) -> bytes:
        size, data = self.size, b""
        if size <= MAX_FILE_BYTES:
            data = self.read_bytes()
        if data.startswith(_LFS_POINTER):
            raise ValueError(_NOT_PULLED)
        if data and self.path.suffix.lower() in (".gz", ".xodrz"):
            with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
                size = stream.seek(MAX_FILE_BYTES + 1)  # measures it without keeping it
            data = gzip.decompress(data) if size <= MAX_FILE_BYTES else b""
        if size > MAX_FILE_BYTES:
            raise ValueError(
                f"it holds more than {MAX_FILE_BYTES / 2**30:g} GiB; split it into several files"
            )
        return data


class _Archive(zipfile.ZipFile):
    def __reduce__(self) -> tuple[object, ...]:
        return _reopened, (self.filename,)


@cache
def _reopened(path: str) -> _Archive:
    return _Archive(path)


def expand(source: Path, suffixes: Collection[str], named: bool = True) -> list[tuple[Path, bool]]:
    """Each file of a folder or glob, and whether the user named it."""
    if source.is_dir():
        inside = (
            path for path in source.rglob("*") if _is_wanted(path.relative_to(source), suffixes)
        )
        if not (found := sorted(filter(Path.is_file, inside))) and named:
            raise UserError(f"{source} holds no file that ends in {', '.join(suffixes)}")
        return [(path, False) for path in found]
    if source.exists():
        return [(source, named)]
    matches = (
        sorted(map(Path, glob.glob(str(source), recursive=True)))
        if re.search(r"[*?[]", str(source))
        else []
    )
    wanted = [
        path
        for path in matches
        if path.is_dir() or (path.exists() and _suffix(path) in (*suffixes, ".zip"))
    ]
    if not wanted:
        raise UserError(f"{source}: no such file or folder")
    return [found for path in wanted for found in expand(path, suffixes, named=False)]


def files_in(
    path: Path, real: Path, named: bool, suffixes: Collection[str], archives: ExitStack
) -> Iterator[File]:
    """The file itself, or an archive's members."""
    if path.suffix.lower() != ".zip":
        yield File(path, str(real), path.stat().st_size, path.read_bytes, named)
        return
    try:
        archive = archives.enter_context(_Archive(path))
    except (OSError, zipfile.BadZipFile) as error:
        is_pointer = path.stat().st_size < 1024 and path.read_bytes().startswith(_LFS_POINTER)
        raise UserError(f"{path}: {_NOT_PULLED if is_pointer else error}") from error
    members = [
        (PurePath(member.filename.lstrip("/")), member)
        for member in archive.infolist()
        if not member.is_dir()
    ]
    members = [(inner, member) for inner, member in members if _is_wanted(inner, suffixes)]
    if not members:
        raise UserError(f"{path} holds no file that ends in {', '.join(suffixes)}")
    if sum(member.file_size for _, member in members) > MAX_ARCHIVE_BYTES:
        raise UserError(f"{path} unpacks to more than {MAX_ARCHIVE_BYTES / 2**30:g} GiB of tests")
    for inner, member in sorted(members, key=lambda pair: pair[0].parts):
        yield File(
            path / inner,
            str(real / inner),
            member.file_size,
            partial(_unpack, archive, member),
            False,
        )


def _suffix(path: PurePath) -> str:
    return os.path.splitext(path.name.lower().removesuffix(".gz"))[1]  # noqa: PTH122 (a new Path takes ten times as long)


def _is_wanted(inner: PurePath, suffixes: Collection[str]) -> bool:
    return _suffix(inner) in suffixes and not any(
        part[0] == "." or part in _NOT_TESTS for part in inner.parts
    )


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as stream:
        return stream.read(
            member.file_size + 1
        )  # without a size, zipfile inflates all that there is before it checks
