import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from roadrank import UserError
from roadrank.results import download

CONTENT = bytes(range(256)) * 4000
PAGE = b"\n<!DOCTYPE html><title>The data set</title>"


@pytest.fixture
def mirror(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/set":
                self.send_something_else()
                return
            start = int(self.headers["Range"][6:-1]) if server.ranges else 0
            server.starts.append(start)
            self.send_response(206 if server.ranges else 200)
            self.send_header("Content-Length", str(len(CONTENT) - start))
            self.end_headers()
            self.wfile.write(CONTENT[start : server.cut])

        def send_something_else(self):
            if self.path == "/forbidden":
                self.send_error(403)
                return
            self.send_response(200)
            if self.path == "/page":
                self.send_header("Content-Type", "text/html; charset=utf-8")
            else:
                self.send_header("Content-Length", str(len(PAGE)))
            self.end_headers()
            self.wfile.write(PAGE)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.ranges, server.cut, server.starts = True, None, []
        url = f"http://127.0.0.1:{server.server_port}/set"
        server.published = download.Published(
            "set.json", url, len(CONTENT), hashlib.sha256(CONTENT).hexdigest(), "its page"
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_download_resumes(mirror, ranges, cli, monkeypatch):
    monkeypatch.setitem(download.PUBLISHED, "sample", mirror.published)
    mirror.ranges, mirror.cut = ranges, 300_000
    assert "run it again to resume" in cli("data", "fetch", "sample", code=2).err
    mirror.cut = None
    for _ in range(2):
        assert Path(cli("data", "fetch", "sample").out.strip()).read_bytes() == CONTENT
    assert mirror.starts == [0, 300_000 if ranges else 0]


def test_a_wrong_digest_leaves_no_file(mirror, tmp_path):
    with pytest.raises(UserError, match="SHA-256"):
        download.fetch(replace(mirror.published, sha256="0" * 64), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("place", "cause"),
    [("page", "is a web page"), ("other", "where 1,024,000 are expected"), ("forbidden", "403")],
)
def test_another_answer_costs_nothing_of_a_partial_download(mirror, tmp_path, place, cause):
    (tmp_path / "set.json.part").write_bytes(CONTENT[:5000])
    elsewhere = replace(mirror.published, url=mirror.published.url.replace("set", place))
    with pytest.raises(UserError, match=f"{cause}.* in a browser from its page and save it as"):
        download.fetch(elsewhere, tmp_path)
    assert download.fetch(mirror.published, tmp_path).read_bytes() == CONTENT
    assert mirror.starts == [5000]


def test_a_page_that_was_kept_as_a_partial_download_is_not_resumed(mirror, tmp_path):
    (tmp_path / "set.json.part").write_bytes(PAGE)
    assert download.fetch(mirror.published, tmp_path).read_bytes() == CONTENT
    assert mirror.starts == [0]
