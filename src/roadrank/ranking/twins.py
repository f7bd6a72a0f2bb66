"""Counting the near-twins in a history as one road.

A search makes many roads that are almost equal, and whose runs end alike. Taken one by one, they
would make a fit sure of what a few roads have shown.
"""

import numpy as np

from roadrank.arrays import Floats
from roadrank.roads.identity import TOLERANCE_M, RoadIndex, relative_signatures

# Roads are near-twins if their signatures agree within this share of their length, which is 3 m
# of a usual road. In `benchmarks/histories.py --twins`, half of it does as well.
_TWIN_SHARE = 0.015


def shared_among_twins(evidence: Floats, signatures: Floats) -> Floats:
    """Each road's evidence, divided by that of all its near-twins where that is more than 1.

    A history has only signatures, from which roads/families.py cannot tell families. Counting
    neighbours needs no cut in a long chain of mutants, and a wrong match costs only some weight.
    """
    # Scaled so that the index takes near-twins for one road.
    scaled = relative_signatures(signatures) * (TOLERANCE_M / _TWIN_SHARE)
    index = RoadIndex(scaled)
    (of_all_twins,) = index.totals(scaled, np.bincount(index.entry_of, evidence)[None])
    return np.asarray(evidence / np.maximum(of_all_twins, 1))
