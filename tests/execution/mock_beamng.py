"""Runs an example runner with a mock in place of BeamNG: python mock_beamng.py RUNNER OPTIONS...

It runs in the tool's own Python. Only beamngpy's three main classes are replaced, so nothing
connects anywhere. The car never steers, and the simulator crashes on a road that starts at y = 66.
Each call that matters is noted in the file that MOCK_BEAMNG_LOG names.
"""

import json
import os
import runpy
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import beamngpy

STEP_M = 2.0
world = SimpleNamespace(road=None, user=None)


def note(*words):
    with Path(os.environ["MOCK_BEAMNG_LOG"]).open("a") as log:
        print(*words, file=log)


def simulator(host, port, home=None, user=None):
    world.user = user
    mock = MagicMock(host=host, port=port, home=home, user=user)
    mock.open.side_effect = lambda **_: note("open")
    mock.close.side_effect = mock.kill_beamng.side_effect = lambda: note("close")
    return mock


def scenario(*_):
    def add_road(road):
        world.road = road.nodes

    def add_vehicle(vehicle, pos, **_):
        if world.road is None:  # the CPS pipeline writes its road into the map
            items = next(Path(world.user).glob("**/generated/items.level.json"))
            world.road = json.loads(items.read_text().splitlines()[0])["nodes"]
        first, second = (complex(*node[:2]) for node in world.road[:2])
        vehicle.place = complex(*pos[:2])
        vehicle.heading = (second - first) / abs(second - first)
        vehicle.crashes = round(first.imag) == 66

    world.road = None
    return MagicMock(add_road=add_road, add_vehicle=add_vehicle)


class Vehicle:
    def __init__(self, *_, **__):
        self.steps = 0
        self.sensors = {}

    def __getattr__(self, name):
        return lambda *arguments, **_: note(name, *arguments[:1])

    def poll_sensors(self):
        if self.crashes:
            raise ConnectionError("the mock simulator crashed")
        self.steps += 1
        self.place += STEP_M * self.heading
        self.state = {
            "pos": [self.place.real, self.place.imag, -28.0],
            "dir": [self.heading.real, self.heading.imag, 0],
            "vel": [10 * self.heading.real, 10 * self.heading.imag, 0],
        }
        self.sensors = {
            "state": self.state,
            "electrics": SimpleNamespace(data={"steering": 0.0}, _data={}),
            "timer": SimpleNamespace(data={"time": self.steps * STEP_M / 10}),
        }

    update_vehicle = poll_sensors

    def get_bbox(self):
        corners = {
            "rear_bottom_left": -2 + 1j,
            "rear_bottom_right": -2 - 1j,
            "front_bottom_right": 2 - 1j,
            "front_bottom_left": 2 + 1j,
        }
        places = {name: self.place + corner * self.heading for name, corner in corners.items()}
        return {name: (place.real, place.imag) for name, place in places.items()}


beamngpy.BeamNGpy = simulator
beamngpy.Scenario = scenario
beamngpy.Vehicle = Vehicle
time.sleep = lambda _: None  # both tools sleep for BeamNG's sake
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
