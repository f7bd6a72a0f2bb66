"""Runs a suite through the CPS competition's pipeline (se2p/tool-competition-av), in the order that roadrank chooses.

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
        execution = roadrank.create_execution(
            roadrank.read(os.environ["SUITE"]), os.environ.get("SOFTWARE", "")
        )
        while not self.executor.is_over() and (test := execution.ask()):
            points = (
                test.road_points[: -1 : len(test.road_points) // (MAX_POINTS - 1) + 1]
                + test.road_points[-1:]
            )
            outcome, description, _ = self.executor.execute_test(
                RoadTestFactory.create_road_test(points)
            )
            failed = {"PASS": False, "FAIL": True}.get(outcome)
            execution.tell(test, failed, error=description if failed is None else "")
