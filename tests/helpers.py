"""What several test files need: roads, files, models, commands and servers."""

import asyncio
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from queue import Queue

import grpc
import numpy as np
import pytest

import roadrank
from roadrank.protocol import messages
from roadrank.protocol.encoding import encode_road
from roadrank.server import app
from roadrank.server.follower import Follower

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
SENSODAT = [str(SHARED / "data" / f"sensodat-{name}.json") for name in ("ambiegen", "frenetic")]
ODD_FILES = ROOT / "tests" / "results" / "odd-files"
HOSTILE = '=1+1<img src=x onerror="document.title=1">'
COMMAND = [sys.executable, "-m", "roadrank"]

needs_shared = pytest.mark.skipif(
    not (SHARED / "data").is_dir(), reason="the real results in ../shared are absent"
)
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs a POSIX shell or signals")


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def wavy(length_m=150, wave_m=20, spacing_m=1.0, swing=0.8):
    along = np.arange(0, length_m, 0.05)
    fine = 30 + 40j + np.append(0, (0.05 * np.exp(1j * swing * np.sin(along / wave_m))).cumsum())
    return fine[np.linspace(0, len(fine) - 1, round(length_m / spacing_m) + 1).round().astype(int)]


def as_real(tests):
    """Simulated results without their mark, for tests of what happens to real ones."""
    return replace(tests, simulated=np.zeros(len(tests), bool))


def risks(ranker, tests):
    """In the order of the tests."""
    ranking = ranker.rank(tests)
    return ranking.risk[ranking.rows.argsort()]


def competition_tests(tests):
    return [
        {
            "_id": {"$oid": r.id},
            "road_points": [{"x": p.real, "y": p.imag} for p in r.road.tolist()],
            "meta_data": {
                "test_info": {"test_outcome": "FAIL" if r.outcome == 1 else "PASS"}
                | ({} if np.isnan(r.duration_s) else {"test_duration": r.duration_s}),
                "campaign": r.campaign,
            },
        }
        for r in tests.records()
    ]


def write_json(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(value))
    return str(path)


def stored(tests):
    from roadrank.results import store

    store.write(tests, Path("set.parquet"))
    return "set.parquet"


def write_files(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def altered(model="shipped", calibration=None, **card):
    """A model's bytes with parts of its card replaced."""
    pytest.importorskip("torch")
    from roadrank.ranking.model import Model
    from roadrank.training.export import with_card

    loaded = Model(model, "model") if isinstance(model, bytes) else roadrank.load(model).model
    if calibration:
        card["heads"] = [replace(driver, calibration=calibration) for driver in loaded.card.heads]
    return with_card(loaded.onnx_bytes, replace(loaded.card, **card))


def backwards(model="shipped"):
    return altered(model, calibration=(0.0, -1.0))


def register(model, name="roadrank", results=None):
    from roadrank.ranking.model import Model
    from roadrank.registry.flavor.saving import log_model
    from roadrank.registry.runs import Run
    from roadrank.registry.versions import Registry
    from roadrank.results import store

    registry, card = Registry(name, create=True), Model(model, "model").card
    run = Run.start(registry.client, "test")
    log_model(run, Model(model, "model"))
    lineage = card.lineage
    if results is not None:
        store.keep(results)
        lineage = lineage | {"data": results.fingerprint}
    return registry.register(run.id, model, lineage, card.metrics)


def set_champion(number, name="roadrank"):
    from roadrank.registry import ledger
    from roadrank.registry.versions import Registry

    registry = Registry(name)
    ledger.set_champion(registry, ledger.current(registry), number, "forced")


def page_in_browser(url):
    """The page's DOM, once its scripts have run."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing("Chromium")
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --disable-quic --dump-dom"
    flags += " --virtual-time-budget=20000 --window-size=1600,900"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    command = [browser, *flags.split(), f"--user-data-dir={Path('profile').resolve()}", url]
    return subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_running(pid):
    with contextlib.suppress(FileNotFoundError):
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    return False


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)
    return value


@contextlib.contextmanager
def process(command, **options):
    """Ends the process, and any that it started, when the block does."""
    child = subprocess.Popen(
        [str(word) for word in command], start_new_session=True, text=True, **options
    )
    try:
        yield child
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.kill() if sys.platform == "win32" else os.killpg(child.pid, 9)
        child.wait()


@contextlib.contextmanager
def serve_command(*arguments, command=COMMAND, **options):
    with process(
        [*command, "serve", "-p", "0", *arguments], stdout=subprocess.PIPE, **options
    ) as child:
        child.address = child.stdout.readline().strip()
        assert child.address, "the server did not start"
        yield child


@contextlib.contextmanager
def server(ref="shipped", history=None, model_name="roadrank", **settings):
    """A real server on a thread of this process; gives its address."""
    follower, started = Follower(ref, model_name, "balanced", history), Queue()

    async def main():
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        await app.run(
            follower,
            app.Settings(port=0, **settings),
            lambda at: started.put((at, loop, stop)),
            stop,
        )

    thread = threading.Thread(target=asyncio.run, args=(main(),), daemon=True)
    thread.start()
    address, loop, stop = started.get(timeout=30)
    try:
        yield address
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join(30)


def case(test_id, road):
    return messages.IdReply(testId=test_id).SerializeToString() + encode_road(road)


def cases(tests):
    return [case(record.id, record.road) for record in tests.records()]


class Client:
    """One connection. `trailers` holds the last call's trailing metadata."""

    def __init__(self, address, key=None, credentials=None):
        options = [("grpc.use_local_subchannel_pool", 1)]
        if credentials:
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)
        self.metadata = [("roadrank-client", key)] if key else []

    def name(self):
        reply, call = self.channel.unary_unary("/CompetitionTool/Name").with_call(
            b"", 30, self.metadata
        )
        self.trailers = dict(call.trailing_metadata())
        return messages.NameReply.FromString(reply).name

    def initialize(self, tests):
        pairs = zip(cases(tests), tests.failed.tolist(), strict=True)
        oracles = (
            messages.Oracle(testCase=messages.SDCTestCase.FromString(c), hasFailed=f)
            for c, f in pairs
        )
        method = self.channel.stream_unary(
            "/CompetitionTool/Initialize", messages.Oracle.SerializeToString
        )
        assert messages.InitializationReply.FromString(method(oracles, 120, self.metadata)).ok

    def start(self, encoded, call="Prioritize"):
        return self.channel.stream_stream(f"/CompetitionTool/{call}")(
            iter(encoded), 120, self.metadata
        )

    def finish(self, stream):
        ids = [messages.IdReply.FromString(reply).testId for reply in stream]
        self.trailers = dict(stream.trailing_metadata())
        return ids

    def ask(self, encoded, call="Prioritize"):
        return self.finish(self.start(encoded, call))

    def model(self):
        self.name()
        return self.trailers["roadrank-model"]

    def history_size(self):
        self.name()
        return int(self.trailers["roadrank-history"])
