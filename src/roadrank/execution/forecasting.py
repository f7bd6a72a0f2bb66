"""Each test's risk and cost, adapted to the record and to this execution's results."""

import numpy as np

from roadrank.ranking.ranker import Ranker
from roadrank.results.result import FAILED, Result
from roadrank.results.selection import Selection
from roadrank.results.target import margins_from
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import distinct_roads

# The model is adapted again whenever the new results have grown by this factor. Set by judgement,
# so that a night of any length needs only a few dozen fits. With no such fits, a model that has not
# seen scissor-towns leaves 6% more of its failures hidden over twelve nights.
_REFIT_GROWTH = 1.2


class Forecaster:
    """`forecast` has a row for each test of the suite. All roads must be usable."""

    def __init__(
        self, ranker: Ranker, suite: TestSet, record: TestSet, selection: Selection
    ) -> None:
        self._ranker = ranker
        # Most recorded roads are the suite's own, and each is scored only once.
        roads, place = distinct_roads([*suite.distinct_roads, *record.distinct_roads])
        place_of_suite_road, place_of_recorded_road = np.split(place, [len(suite.distinct_roads)])
        self._scores = ranker.model.score(roads, identify=True)
        self._road_of_test = place_of_suite_road[suite.road_index]
        self._suite_scores = self._scores.take(self._scores.usable_rows(self._road_of_test))

        counts = record.has_result & (selection.weight > 0)
        self._road_index = place_of_recorded_road[record.road_index[counts]]
        self._failed = record.failed[counts]
        self._duration_s = np.where(selection.duration_counts, record.duration_s, np.nan)[counts]
        self._weight = selection.weight[counts]
        self._min_oob_distance_m = record.min_oob_distance_m[counts]
        self._max_oob_share = record.max_oob_share[counts]
        self._new_results = 0
        self._refit()

    def add_result(self, row: int, run: Result) -> None:
        self._road_index = np.append(self._road_index, self._road_of_test[row])
        self._failed = np.append(self._failed, run.outcome == FAILED)
        self._duration_s = np.append(self._duration_s, run.duration_s)
        self._weight = np.append(self._weight, 1.0)
        self._min_oob_distance_m = np.append(self._min_oob_distance_m, run.min_oob_distance_m)
        self._max_oob_share = np.append(self._max_oob_share, run.max_oob_share)
        self._new_results += 1
        if self._new_results >= _REFIT_GROWTH * self._new_results_at_last_fit:
            self._refit()

    def _refit(self) -> None:
        adapted = self._ranker.adapted_to(
            self._scores,
            self._failed,
            self._duration_s,
            self._weight,
            self._road_index,
            margins_from(self._min_oob_distance_m, self._max_oob_share),
        )
        self.forecast = adapted.predict(self._suite_scores)
        self._new_results_at_last_fit = self._new_results
