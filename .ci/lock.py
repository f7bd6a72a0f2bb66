"""Writes requirements.lock (everything) and serving/requirements.txt (the base install)."""

import json
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path


def lock(target: str, path: str) -> None:
    # A local suffix, as in 2.13.0+cpu, names a build that other machines may not have.
    held = {f"{d.name}=={d.version.partition('+')[0]}" for d in distributions() if d.name != "roadrank"}
    with tempfile.NamedTemporaryFile("w") as constraints:
        print(*held, sep="\n", file=constraints, flush=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--dry-run", "--ignore-installed", "--report", "-"]
        report = json.loads(subprocess.check_output([*pip, "--constraint", constraints.name, target]))
    found = {item["metadata"]["name"].lower(): item["metadata"]["version"] for item in report["install"]}
    del found["roadrank"]
    marker = dict.fromkeys(("gunicorn", "uvloop"), "; sys_platform != 'win32'")
    pins = sorted(f"{name}=={version.partition('+')[0]}{marker.get(name, '')}\n" for name, version in found.items())
    Path(path).write_text("# Made by `make lock`.\n" + "".join(pins))


lock(".[dev]", "requirements.lock")
lock(".", "serving/requirements.txt")
