"""How near each of many fixed stand-ins for BeamNG.AI comes to failing on a road.

No one of them drives like a real simulator, but a weighted sum of their margins comes close. That
is too slow to serve, so training/distillation.py teaches it to the network.
"""

import numpy as np

from roadrank.arrays import Floats
from roadrank.roads.geometry import Roads, lengths_m
from roadrank.simulation.course import Course
from roadrank.simulation.drivers import BOLD
from roadrank.simulation.driving import RUNS_AT_ONCE, drive_course

# These three were chosen on SensoDat's train and validation splits, by the AUC of the committee and
# the network together. It was 0.930 with 64 members, 0.932 with 128, and 0.934 with 256.
MEMBERS = 256
# As a share of each parameter's spread. From 0.5 to 0.8 it makes no difference.
_SPREAD = 0.6
# A finer route graph than the usual one, which gained 0.003.
_NODE_SPACING_WIDTHS = 0.4


def committee_margins(roads: Roads) -> Floats:
    """[roads, MEMBERS]: the most metres by which each car passes its limit. Negative is a pass."""
    drivers = BOLD + _SPREAD * np.random.default_rng(0).normal(size=(MEMBERS, len(BOLD)))
    margins = np.empty((len(roads), MEMBERS), np.float32)
    # Roads are driven together until the longest ends, so those of like length share a course.
    by_length = np.argsort(lengths_m(roads))
    for start in range(0, len(roads), RUNS_AT_ONCE):
        rows = by_length[start : start + RUNS_AT_ONCE]
        course = Course.of(roads.take(rows), node_spacing_widths=_NODE_SPACING_WIDTHS)
        for member, driver in enumerate(drivers):
            margins[rows, member] = np.nanmax(drive_course(course, driver).beyond_m, 1)
    return margins
