"""A runner for `roadrank execute`: it drives one test and prints PASS or FAIL.

    roadrank execute suite/ --command "python examples/runner.py {path}"
    roadrank execute suite/ --command "python examples/runner.py" --keep-alive

This one drives roadrank's stand-in. In your own, let `leaves_lane` call your simulator.
"""

import argparse
import json
import sys
from pathlib import Path

from roadrank.roads.geometry import Roads
from roadrank.simulation.drivers import having
from roadrank.simulation.driving import drive
from roadrank.simulation.results import DRIVER


def leaves_lane(road_points, limit_m):
    return drive(
        Roads.from_xy([road_points]), having(DRIVER, left_limit_m=limit_m, right_limit_m=limit_m)
    ).failed[0]


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("path", nargs="?", help="a JSON file with test_id and road_points")
parser.add_argument(
    "--limit",
    type=float,
    default=1.7,
    help="how many metres the car may stray from its lane's middle",
)
arguments = parser.parse_args()
for line in [arguments.path] if arguments.path else sys.stdin:
    path = Path(line.rstrip("\r\n"))
    test = json.loads(path.read_text(encoding="utf-8"))
    # This keeps the stand-in's results from passing for real ones. Remove it in your own runner.
    path.write_text(json.dumps(test | {"simulated": True}), encoding="utf-8")
    print("FAIL" if leaves_lane(test["road_points"], arguments.limit) else "PASS", flush=True)
