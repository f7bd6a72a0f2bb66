"""The hash by which a data set is stored, and by which a registered model finds its data."""

import hashlib
import json
from typing import TYPE_CHECKING, Any

import numpy as np

from roadrank.results.conditions import SET_UP_NUMBERS
from roadrank.results.result import MARGINS

if TYPE_CHECKING:
    from roadrank.results.testset import TestSet


def fingerprint_of(tests: "TestSet") -> str:
    """It must never change, so a column that a later format added is hashed only if it is used."""
    digest = hashlib.sha256()

    def add_as_json(*columns: Any) -> None:
        digest.update(json.dumps([column.tolist() for column in columns]).encode())

    add_as_json(tests.ids, tests.campaign)
    for index in tests.road_index.tolist():
        digest.update(np.ascontiguousarray(tests.distinct_roads[index]).data)
    offsets = np.append(0, tests.distinct_roads.counts[tests.road_index].cumsum())
    amounts = [getattr(tests, name) for name in ("duration_s", *SET_UP_NUMBERS)]
    for column in (offsets, tests.outcome, tests.simulated, *np.nan_to_num(amounts, nan=-1)):
        digest.update(np.ascontiguousarray(column).data)

    if any(tests.software) or np.isfinite(tests.run_at).any():
        add_as_json(tests.software, tests.run_at)
    margins = [getattr(tests, name) for name in MARGINS]
    if any(tests.trajectory) or np.isfinite(margins).any():
        add_as_json(*margins)
        for trajectory in tests.trajectory:
            digest.update(trajectory)
    if any(tests.params) or any(tests.branch):
        add_as_json(tests.params, tests.branch)
    return digest.hexdigest()[:16]
