"""The public data sets, fetched with resumption and checked against their published digests."""

import codecs
import hashlib
import http.client
import urllib.error
import urllib.request
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from roadrank.errors import UserError
from roadrank.system import progress

_GITHUB_LFS = "https://media.githubusercontent.com/media/christianbirchler-org"

# Both set by judgement: a connection that is silent for a minute is dead, and the download can
# be resumed; a block of 1 MiB keeps the progress bar moving at no cost.
_TIMEOUT_S = 60
_BLOCK_BYTES = 2**20
_NETWORK_ERRORS = (
    urllib.error.URLError,
    http.client.HTTPException,
    ConnectionError,
    TimeoutError,
    ValueError,  # a malformed URL
)


@dataclass(frozen=True)
class Published:
    """A file as its authors published it. Its size is in bytes."""

    file_name: str
    url: str
    size: int
    sha256: str
    page: str = ""  # a web page from which a person can download it too


PUBLISHED = {
    "sample": Published(
        "sdc-test-data.json",
        f"{_GITHUB_LFS}/sdc-testing-competition/cd810112c972b6710fecddd3bd37de8cadd10fc3"
        "/data/sdc-test-data.json",
        13_942_331,
        "46d06589492fc5edd98e1f4ddb320e14736d2123a059458ba9bcf013ef736db5",
        "https://github.com/christianbirchler-org/sdc-testing-competition",
    ),
    "sensodat": Published(
        "sensodat.zip",
        f"{_GITHUB_LFS}/sensodat/fcd81ba481f586279f670d781f75995c0327eece/data/data.zip",
        2_568_216_359,
        "c79e2a9ce2c761cd07c780fedbf7e80953c34b25c620090ffa037566dde3d3d9",
        "https://doi.org/10.5281/zenodo.12600225",
    ),
}


class _WrongFile(Exception):
    """The server answered with something other than the published file."""


def fetch(published: Published, folder: Path) -> Path:
    """Downloads the file into the folder, unless it is there already, and returns its path."""
    path = folder / published.file_name
    if path.exists():
        if _sha256_of(path) != published.sha256:
            raise UserError(f"{path} exists and is not the published file; move it away first")
        return path
    folder.mkdir(parents=True, exist_ok=True)
    partial_file = path.with_name(f"{path.name}.part")
    if _is_web_page(partial_file):  # left by roadrank 0.2.0, or sent without its content type
        partial_file.unlink()
    if _size_of(partial_file) < published.size:
        _resume(published, partial_file, path)
    _check_download(published, partial_file)
    return partial_file.replace(path)


def _resume(published: Published, partial_file: Path, path: Path) -> None:
    by_hand = f"download it in a browser from {published.page} and save it as {path}"
    advice = f"give --url the address of the file itself on a mirror, or {by_hand}"
    try:
        _download_rest(published, partial_file)
    except urllib.error.HTTPError as error:
        raise UserError(
            f"{published.url} answered {error.code} {error.reason}; {advice}"
        ) from error
    except _WrongFile as error:
        raise UserError(f"{published.url} {error}; {advice}") from error
    except _NETWORK_ERRORS as error:
        raise UserError(f"{published.url} failed: {error}; run it again to resume") from error


def _download_rest(published: Published, partial_file: Path) -> None:
    headers = {"Range": f"bytes={_size_of(partial_file)}-"}
    request = urllib.request.Request(published.url, headers=headers)
    with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as response:
        # A server may ignore the range, and send the whole file.
        resumes = response.status == HTTPStatus.PARTIAL_CONTENT
        _check_is_the_file(response, published.size - (_size_of(partial_file) if resumes else 0))
        with (
            partial_file.open("ab" if resumes else "wb") as file,
            progress.task(f"fetching {published.file_name}", published.size) as advance,
        ):
            while file.tell() <= published.size:
                block = response.read1(_BLOCK_BYTES)
                if not block:
                    break
                file.write(block)
                advance(completed=file.tell())


def _check_is_the_file(response: http.client.HTTPResponse, expected_bytes: int) -> None:
    """Before anything is written, so that what has been downloaded so far is kept."""
    if response.headers.get_content_type() == "text/html":
        raise _WrongFile("is a web page, and not the file")
    sent_bytes = int(response.headers.get("Content-Length", expected_bytes))
    if sent_bytes != expected_bytes:
        raise _WrongFile(f"offers {sent_bytes:,} bytes where {expected_bytes:,} are expected")


def _size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _is_web_page(path: Path) -> bool:
    """No published file starts with a tag."""
    if not path.exists():
        return False
    with path.open("rb") as file:
        return file.read(_BLOCK_BYTES).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<")


def _check_download(published: Published, partial_file: Path) -> None:
    size = partial_file.stat().st_size
    if size < published.size:
        raise UserError(
            f"the download ended at {size:,} of {published.size:,} bytes; run it again to resume"
        )
    if _sha256_of(partial_file) != published.sha256:
        partial_file.unlink()
        raise UserError(
            f"what {published.url} sent does not have the published SHA-256, and was deleted; "
            "run the command again, or give another --url"
        )


def _sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
