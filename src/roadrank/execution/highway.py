"""A runner for `roadrank execute` that drives each test in highway-env, a third party's simulator.

    roadrank execute suite.json --command "python -m roadrank.execution.highway {path}"
    roadrank execute suite.json --command "python -m roadrank.execution.highway" --keep-alive

Without a path, it reads one path a line from stdin. The car keeps a constant speed, and a test
fails when half of the car has left its lane. It needs `pip install "roadrank[highway]"`.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from roadrank.errors import UserError

try:
    from roadrank.execution.highway_car import Car, Drive, drive
except ModuleNotFoundError as missing:
    print(f'{missing}. Install it with: pip install "roadrank[highway]"', file=sys.stderr)
    raise SystemExit(2) from missing

_DECIMALS = 3  # millimetres and milliseconds


def run_test_file(path: Path, car: Car) -> str:
    """Drives the test, writes the result into its file, and gives the verdict."""
    test = json.loads(path.read_text(encoding="utf-8"))
    road = np.array([complex(x_m, y_m) for x_m, y_m, *_ in test["road_points"]])
    run = drive(road, car)
    verdict = "FAIL" if run.failed else "PASS"
    result = {
        "test_outcome": verdict,
        "test_duration": round(run.duration_s, _DECIMALS),
        "min_oob_distance": round(run.min_oob_distance_m, _DECIMALS),
        # With this key, `road_points` alone would be read as the control points of a spline.
        "execution_data": _states(run),
        "interpolated_points": test["road_points"],
    }
    path.write_text(json.dumps(test | result), encoding="utf-8")
    if run.failed:
        print(f"The car left its lane after {run.distance_m:.0f} m, at {car.speed_kmh:g} km/h.")
    return verdict


def _states(run: Drive) -> list[dict[str, object]]:
    """Under the names that the CPS competition's logs use."""
    return [
        {
            "timer": round(state.time_s, _DECIMALS),
            "pos": [round(state.x_m, _DECIMALS), round(state.y_m, _DECIMALS)],
            "vel_kmh": round(state.speed_kmh, _DECIMALS),
            "oob_distance": round(state.oob_distance_m, _DECIMALS),
        }
        for state in run.states
    ]


def _answer(path: Path, car: Car) -> None:
    try:
        verdict = run_test_file(path, car)
    except (OSError, ValueError, KeyError, TypeError, UserError) as error:
        print(f"{path} cannot be driven: {type(error).__name__}: {error}")
        verdict = "ERROR"
    print(verdict, flush=True)


def main() -> None:
    default = Car()
    parser = argparse.ArgumentParser(
        prog="python -m roadrank.execution.highway",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("path", type=Path, nargs="?", help="a JSON file with road_points")
    parser.add_argument(
        "--speed", type=float, default=default.speed_kmh, help="in km/h (default: %(default)g)"
    )
    parser.add_argument(
        "--tyres",
        type=float,
        default=default.tyre_stiffness,
        help="cornering stiffness; lower slides more (default: %(default)g)",
    )
    parser.add_argument(
        "--delay",
        type=float,
        default=default.steering_delay_s,
        help="of the steering, in seconds (default: %(default)g)",
    )
    arguments = parser.parse_args()
    try:
        car = Car(arguments.speed, arguments.tyres, arguments.delay)
    except UserError as error:
        parser.error(str(error))

    if arguments.path:
        _answer(arguments.path, car)
        return
    for line in sys.stdin:
        _answer(Path(line.rstrip("\r\n")), car)


if __name__ == "__main__":
    main()
