"""A runner for `roadrank execute --keep-alive` that uses the CPS competition's pipeline.

Run it with the Python 3.8 in which the pipeline's requirements are installed. It does not need
roadrank. See docs/runners.md for the command.
"""

import argparse
import io
import json
import math
import os
import sys
import tempfile
from pathlib import Path

MAX_POINTS = 500  # the pipeline calls a road with more invalid
DENSE_SPACING_M = 2.0  # its own splines have about a point a metre
ROAD_HEIGHT_M = -28.0  # this and the width are those of its own roads
ROAD_WIDTH_M = 8.0


def argument_parser():
    """The defaults are the pipeline's own, which roadrank calls `--set-up cps`."""
    parser = argparse.ArgumentParser(description=__doc__)
    folder = {"type": os.path.abspath, "required": True}
    parser.add_argument("--pipeline", help="the folder with competition.py", **folder)
    parser.add_argument("--home", help="the folder of BeamNG.tech", **folder)
    parser.add_argument("--user", help="BeamNG.tech's user folder", **folder)
    parser.add_argument("--risk-factor", type=float, default=0.7)
    parser.add_argument("--max-speed", type=float, default=70, help="in km/h")
    parser.add_argument("--oob-tolerance", type=float, default=0.95)
    parser.add_argument("--map-size", type=int, default=200, help="in metres")
    return parser


def create_executor(arguments, result_folder):
    os.chdir(arguments.pipeline)  # it looks for its map there
    sys.path.insert(0, arguments.pipeline)
    from code_pipeline.beamng_executor import BeamngExecutor

    executor = BeamngExecutor(
        result_folder,
        arguments.map_size,
        time_budget=math.inf,  # roadrank keeps the budget
        oob_tolerance=arguments.oob_tolerance,
        max_speed_in_kmh=arguments.max_speed,
        beamng_home=arguments.home,
        beamng_user=arguments.user,
    )
    executor.risk_value = arguments.risk_factor
    return executor


def shift_onto_map(coordinates, map_size):
    """Along one axis: nothing if the road is on the map, or else what puts it in the middle."""
    lowest = min(coordinates) - ROAD_WIDTH_M / 2
    highest = max(coordinates) + ROAD_WIDTH_M / 2
    if lowest > 0 and highest < map_size:
        return 0.0
    return (map_size - lowest - highest) / 2


def create_road_test(points, validator):
    """The pipeline splines the points. If that makes a dense road too sharp, it stays as it was."""
    from code_pipeline.tests_generation import RoadTestFactory
    from self_driving.road_polygon import RoadPolygon

    stride = len(points) // (MAX_POINTS - 1) + 1
    test = RoadTestFactory.create_road_test(points[:-1:stride] + points[-1:])
    length_m = sum(map(math.dist, points, points[1:]))
    is_dense = length_m / len(points) <= DENSE_SPACING_M
    if is_dense and validator.is_too_sharp(test):
        test.interpolated_points = [(x, y, ROAD_HEIGHT_M, ROAD_WIDTH_M) for x, y in points]
        test.road_polygon = RoadPolygon.from_nodes(test.interpolated_points)
    return test


def run_test_file(path, executor, map_size):
    """Drives the test, writes the result into its file, and gives the verdict."""
    contents = json.loads(path.read_text(encoding="utf-8"))
    road = contents["road_points"]
    shift_x = shift_onto_map([x for x, _ in road], map_size)
    shift_y = shift_onto_map([y for _, y in road], map_size)
    points = [(x + shift_x, y + shift_y) for x, y in road]
    test = create_road_test(points, executor.test_validator)

    outcome, description, states = executor.execute_test(test)
    print(f"The pipeline says: {description}")
    if outcome not in ("PASS", "FAIL"):
        return "ERROR"

    contents["interpolated_points"] = road  # they are no control points
    contents["test_outcome"] = outcome
    contents["test_duration"] = states[-1].timer
    contents["max_oob_percentage"] = max(state.oob_percentage for state in states)
    contents["execution_data"] = [
        {
            "timer": state.timer,
            "pos": [state.pos[0] - shift_x, state.pos[1] - shift_y],
            "vel_kmh": state.vel_kmh,
            "oob_distance": state.oob_distance,
        }
        for state in states
    ]
    path.write_text(json.dumps(contents), encoding="utf-8")
    return outcome


def main():
    """An exception ends it. roadrank then records an error, and starts it again."""
    arguments = argument_parser().parse_args()
    paths = sys.stdin
    sys.stdin = io.StringIO()  # the pipeline may ask whether to replace its map, and would hang
    with tempfile.TemporaryDirectory() as result_folder:
        executor = create_executor(arguments, result_folder)
        try:
            for line in paths:
                verdict = run_test_file(Path(line.rstrip("\r\n")), executor, arguments.map_size)
                print(verdict, flush=True)
        finally:
            executor.close()


if __name__ == "__main__":
    main()
