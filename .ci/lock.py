"""Writes the three locks: of everything, of the base install, and of an exported submission."""

import json
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path

# What `serve` imports when its model is a file. tests/server/test_submission.py runs it on these.
SUBMISSION_PACKAGES = [
    "grpcio",
    "grpcio-channelz",
    "grpcio-health-checking",
    "grpcio-reflection",
    "numpy",
    "onnxruntime",
    "prometheus-client",
    "protobuf",
    "python-dateutil",
    "scipy",
    "threadpoolctl",
    "typer",
    "uvloop",
]
NOT_ON_WINDOWS = {"gunicorn", "uvloop"}


def pin(name: str, version: str) -> str:
    # A local suffix, as in 2.13.0+cpu, names a build that other machines may not have.
    public_version, _, _ = version.partition("+")
    return f"{name.lower()}=={public_version}"


def lock(targets: list[str], path: str) -> None:
    held = {pin(each.name, each.version) for each in distributions() if each.name != "roadrank"}
    with tempfile.NamedTemporaryFile("w") as constraints:
        print(*held, sep="\n", file=constraints, flush=True)
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--dry-run"]
        command += ["--ignore-installed", "--report", "-", "--constraint", constraints.name]
        report = json.loads(subprocess.check_output([*command, *targets]))

    lines = []
    for item in report["install"]:
        name = item["metadata"]["name"].lower()
        if name != "roadrank":
            marker = "; sys_platform != 'win32'" if name in NOT_ON_WINDOWS else ""
            lines.append(f"{pin(name, item['metadata']['version'])}{marker}\n")
    Path(path).write_text("# Made by `make lock`.\n" + "".join(sorted(lines)))


if __name__ == "__main__":
    lock([".[dev]"], "requirements.lock")
    lock(["."], "serving/requirements.txt")
    lock(SUBMISSION_PACKAGES, "serving/submission-requirements.txt")
