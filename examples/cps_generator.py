"""Runs a suite through the CPS competition's pipeline (se2p/tool-competition-av).

    SUITE=suite/ SOFTWARE=v2 python competition.py --executor beamng --time-budget 3600 \
        --module-path path/to/examples --module-name cps_generator --class-name SuiteGenerator
"""

import os

from code_pipeline.tests_generation import RoadTestFactory

import roadrank

MAX_POINTS = 500  # the pipeline calls a road with more invalid


class SuiteGenerator:
    def __init__(self, executor=None, map_size=None):
        self.executor = executor

    def start(self):
        suite = roadrank.read(os.environ["SUITE"])
        execution = roadrank.create_execution(suite, software=os.environ.get("SOFTWARE", ""))
        while not self.executor.is_over():
            test = execution.ask()
            if test is None:
                break
            road_test = RoadTestFactory.create_road_test(thinned(test.road_points))
            outcome, description, _ = self.executor.execute_test(road_test)
            if outcome in ("PASS", "FAIL"):
                execution.tell(test, failed=outcome == "FAIL")
            else:
                execution.tell(test, failed=None, error=description)


def thinned(points):
    """At most MAX_POINTS of them, with the first and the last."""
    stride = len(points) // (MAX_POINTS - 1) + 1
    return points[:-1:stride] + points[-1:]
