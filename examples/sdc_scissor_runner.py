"""A runner for `roadrank execute --keep-alive` that drives BeamNG.tech through SDC-Scissor 2.2.3.

Run it with the Python 3.10 in which SDC-Scissor is installed. It does not need roadrank.
BeamNG is started once. See docs/runners.md for the command.
"""

import argparse
import json
import sys
from pathlib import Path

HALF_LANE_M = 2.5  # SDC-Scissor's roads are 10 m wide


class NoCanBus:
    """In place of SDC-Scissor's handler, which needs CAN files that its wheel lacks."""

    def transmit_sensor_data_to_can_bus(self, data):
        pass


def argument_parser():
    """The defaults are SDC-Scissor's own, which roadrank calls `--set-up scissor`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", required=True, help="the folder of BeamNG.tech")
    parser.add_argument("--user", help="BeamNG.tech's user folder")
    parser.add_argument("--risk-factor", type=float, default=1.5)
    parser.add_argument("--max-speed", type=float, default=50, help="in km/h")
    parser.add_argument("--oob-tolerance", type=float, default=0.3)
    return parser


def create_test_runner(arguments):
    from sdc_scissor.config import CONFIG
    from sdc_scissor.simulator_api.simulator_factory import SimulatorFactory
    from sdc_scissor.testing_api.test_monitor import TestMonitor
    from sdc_scissor.testing_api.test_runner import TestRunner

    CONFIG.config = {}  # its TestRunner notes the current test there
    simulator = SimulatorFactory.get_beamng_simulator(
        arguments.home, arguments.user, arguments.risk_factor, arguments.max_speed, fov=120
    )
    monitor = TestMonitor(simulator, arguments.oob_tolerance, NoCanBus())
    return TestRunner(simulator=simulator, test_monitor=monitor, interrupt=True)


def run_test_file(path, test_runner):
    """Drives the test, writes the result into its file, and gives the verdict."""
    from sdc_scissor.testing_api.test import Test
    from sdc_scissor.testing_api.test_validator import NoIntersectionValidator, SimpleTestValidator
    from shapely.geometry import Point

    contents = json.loads(path.read_text(encoding="utf-8"))
    test = Test(contents["test_id"], contents["road_points"], test_outcome=None)
    if not NoIntersectionValidator(SimpleTestValidator()).validate(test):
        print("SDC-Scissor calls the road invalid, since it crosses itself.")
        return "ERROR"

    test_runner.test_monitor.reset()
    test_runner.run(test)

    lane_middle = test_runner.test_monitor.road_model.ideal_trajectory
    states = []
    for state in test.simulation_data:
        x_m, y_m, _ = state["position"]
        margin_m = HALF_LANE_M - lane_middle.distance(Point(x_m, y_m))
        states.append({"timer": state["time"], "pos": [x_m, y_m], "oob_distance": margin_m})
    contents["interpolated_points"] = contents["road_points"]  # they are no control points
    contents["test_outcome"] = test.test_outcome
    contents["test_duration"] = test.test_duration
    contents["execution_data"] = states
    path.write_text(json.dumps(contents), encoding="utf-8")
    return test.test_outcome


def main():
    """An exception ends it and BeamNG. roadrank then records an error, and starts it again."""
    test_runner = create_test_runner(argument_parser().parse_args())
    test_runner.simulator.open()
    try:
        for line in sys.stdin:
            print(run_test_file(Path(line.rstrip("\r\n")), test_runner), flush=True)
    finally:
        test_runner.simulator.close()


if __name__ == "__main__":
    main()
