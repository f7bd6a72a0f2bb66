"""The public data sets, fetched with resumption and checked against their published digests."""

import hashlib
import http.client
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from roadrank.errors import UserError
from roadrank.system import progress

_GITHUB_LFS = "https://media.githubusercontent.com/media/christianbirchler-org"
_SENSODAT_DOI = "https://doi.org/10.5281/zenodo.12600225"


@dataclass(frozen=True)
class Published:
    file_name: str
    url: str
    size: int
    sha256: str


PUBLISHED = {
    "sample": Published(
        "sdc-test-data.json",
        f"{_GITHUB_LFS}/sdc-testing-competition/cd810112c972b6710fecddd3bd37de8cadd10fc3/data/sdc-test-data.json",
        13_942_331,
        "46d06589492fc5edd98e1f4ddb320e14736d2123a059458ba9bcf013ef736db5",
    ),
    "sensodat": Published(
        "sensodat.zip",
        f"{_GITHUB_LFS}/sensodat/fcd81ba481f586279f670d781f75995c0327eece/data/data.zip",
        2_568_216_359,
        "c79e2a9ce2c761cd07c780fedbf7e80953c34b25c620090ffa037566dde3d3d9",
    ),
}


def fetch(published: Published, folder: Path) -> Path:
    path = folder / published.file_name
    if path.exists():
        if _digest(path) != published.sha256:
            raise UserError(f"{path} exists and is not the published file; move it away first")
        return path
    folder.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f"{path.name}.part")
    part.touch()
    try:
        if part.stat().st_size < published.size:
            _continue(published, part)
    except urllib.error.HTTPError as error:
        advice = f"GitHub allows few downloads of it; take it from {_SENSODAT_DOI} or a mirror, with --url"
        raise UserError(
            f"{published.url} answered {error.code} {error.reason}. {advice}"
        ) from error
    except (
        urllib.error.URLError,
        http.client.HTTPException,
        ConnectionError,
        TimeoutError,
        ValueError,
    ) as error:
        raise UserError(f"{published.url} failed: {error}; the same command resumes") from error
    if (size := part.stat().st_size) < published.size:
        raise UserError(
            f"the download ended at {size:,} of {published.size:,} bytes; the same command resumes"
        )
    if _digest(part) != published.sha256:
        part.unlink()
        raise UserError(
            f"what {published.url} sent does not have the published SHA-256, and was deleted"
        )
    return part.replace(path)


def _continue(published: Published, part: Path) -> None:
    request = urllib.request.Request(
        published.url, headers={"Range": f"bytes={part.stat().st_size}-"}
    )
    with (
        urllib.request.urlopen(request, timeout=60) as response,
        part.open(
            "ab" if response.status == 206 else "wb"
        ) as file,  # a server may ignore the range
        progress.task(f"fetching {published.file_name}", published.size) as advance,
    ):
        while file.tell() <= published.size and (block := response.read1(2**20)):
            file.write(block)
            advance(completed=file.tell())


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
