"""Writes a suite of random roads, in the manner of two of the field's test generators.

    python examples/generate_suite.py suite.json --tests 400

Unlike `roadrank data simulate`, it drives nothing, so the roads are not marked as simulated.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from roadrank.simulation.generators import generate

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("path", type=Path)
parser.add_argument("--tests", type=int, default=400)
parser.add_argument("--seed", type=int, default=30000)
arguments = parser.parse_args()

rng = np.random.default_rng(arguments.seed)
tests = []
for number in range(1, arguments.tests + 1):
    road = generate("ambiegen" if number % 2 else "frenetic", rng)
    points = np.column_stack([road.real, road.imag]).round(3).tolist()
    tests.append({"test_id": f"road-{number}", "road_points": points})
arguments.path.write_text(json.dumps(tests), encoding="utf-8")
