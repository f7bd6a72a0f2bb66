"""A runner whose tests do what plan.json says of their ids, and otherwise pass.

With a path it runs that test, and without one it stays alive. It appends its process id to
`starts`, and each test's id to `ran`.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

FOR_EVER_S = 600
# It outlasts any check that it was killed. It is no longer, since Wine leaves it running.
SIMULATOR = [sys.executable, "-c", "import time; time.sleep(60)"]


def note(name, text):
    with Path(name).open("a", encoding="utf-8") as file:
        file.write(f"{text}\n")


def run(path):
    test = json.loads(path.read_text())
    note("ran", test["test_id"])
    plan = json.loads(Path("plan.json").read_text())
    steps = plan.get(test["test_id"], plan.get("*", ["PASS"]))
    for step in steps:
        if isinstance(step, dict):
            path.write_text(json.dumps(test | step))
        elif step == "crash":
            sys.exit(f"{test['test_id']} crashed the simulator")
        elif step == "hang":
            simulator = subprocess.Popen(SIMULATOR)
            note("simulators", simulator.pid)
            time.sleep(FOR_EVER_S)
        elif step.startswith("wait for "):
            while not Path(step.removeprefix("wait for ")).exists():
                time.sleep(0.01)
        elif step.startswith("stderr "):
            print(step.removeprefix("stderr "), file=sys.stderr)
        else:
            print(step)


note("starts", os.getpid())
for line in sys.argv[1:] or sys.stdin:
    run(Path(line.rstrip("\n")))
note("clean ends", os.getpid())
