"""Which results describe a condition, and how much each one counts.

Histories, `execute`, `monitor`, training and the gate all ask here. No model is consulted, so the
answer depends on the results alone:

1. A result applies if it has the condition's set-up or states none, and if it ran on the
   condition's branch or on the default one.
2. Software versions are ordered by their latest run, so a rollback makes an old version current.
3. For each road, only the newest software that ran it counts.
4. Older software counts as far as newer runs of the same roads confirm its outcomes.
"""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, factorize, group_numbers
from roadrank.results.conditions import DEFAULT_BRANCHES, UNKNOWN, Condition, SetUp, Software
from roadrank.results.testset import TestSet

# An older version's weight rises from 0 to 1 as its informedness does between these. Above the
# second, its results always improved the order in benchmarks/versions.py, and below the first they
# mostly spoiled it.
_INFORMEDNESS_RANGE = (0.2, 0.5)
# An older version is first taken to be as good a guide as the next newer one. That assumption is
# worth this many rerun roads of each outcome. Fewer did better in the same benchmark, and two is
# the fewest with which one flaky rerun outdates nothing.
_ASSUMED_RERUNS = 2
# Runs that take this many times as long for each metre, or as short, say nothing of today's
# durations. SensoDat's two campaigns, which have one driver, are 1.2 times apart.
_OTHER_PACE = 1.4
# By judgement: the median of fewer passing runs depends on their roads more than on the driver.
_FEWEST_RUNS_FOR_A_PACE = 3


@dataclass(frozen=True)
class Selection:
    """Each array but `rows` has an entry for every result that was given."""

    condition: Condition  # with the software that was found to be current
    rows: Ints  # the results that apply, oldest first; a branch's come after the default branch's
    age: Ints  # 0 for the current software, 1 for the one before, and so on; -1 if it doesn't apply
    weight: Floats  # from 0 to 1: how much the outcome says of the condition
    duration_counts: Bools

    @property
    def applies(self) -> Bools:
        return self.age >= 0

    @property
    def current(self) -> Bools:
        """The runs under the very condition."""
        return np.equal(self.age, 0)

    @property
    def counted(self) -> Bools:
        """For a user that takes a result whole or not at all, as training does."""
        return self.weight > 0.5


def choose_set_up(
    requested: SetUp, suite: TestSet | None = None, history: TestSet | None = None, branch: str = ""
) -> SetUp:
    """From the options, else the suite's files, else the latest run that states one.

    That run is on `branch`, or else on the default one. Another branch's set-up is taken only if
    neither has been run.

    UNKNOWN stands for the model's default. Params that are given alone join the suite's numbers.
    """
    if requested.numbers:
        return requested.completed()
    suite_set_up = UNKNOWN if suite is None else suite.usual_set_up
    if requested.params:
        return suite_set_up._replace(params=requested.params).completed()
    if suite_set_up.stated or history is None:
        return suite_set_up

    is_stated = np.array([bool(set_up.stated) for set_up in history.set_ups], bool)
    rows = _of_branch(history, history.chronological, branch)
    in_order = history.set_up_index[rows if len(rows) else history.chronological]
    stated_in_order = in_order[is_stated[in_order]]
    return history.set_ups[stated_in_order[-1]] if len(stated_in_order) else UNKNOWN


def select(results: TestSet, condition: Condition) -> Selection:
    """The results may include runs that ended in an error. Those apply, and weigh nothing."""
    set_up = choose_set_up(condition.set_up, history=results, branch=condition.branch)
    matches = np.array([other in (set_up, UNKNOWN) for other in results.set_ups], bool)
    return _select_among(results, matches[results.set_up_index], set_up, condition.software)


def select_as_run(results: TestSet, condition: Condition) -> Selection:
    """For looking back: a branch named without a version stands for the one that last ran on it."""
    selection = select(results, condition)
    software = condition.software
    if software is None or software.version or not len(selection.rows):
        return selection
    software = software._replace(version=results.software[selection.rows[-1]])
    return select(results, Condition(condition.set_up, software))


def select_each(results: TestSet) -> Selection:
    """Every set-up under its own current software, for a model that learns several.

    Results that state no set-up share the only stated one, or else are a set-up of their own.
    """
    if len([set_up for set_up in results.set_ups if set_up.stated]) < 2:
        return select(results, Condition())

    parts = [
        _select_among(results, results.set_up_index == index, set_up, None)
        for index, set_up in enumerate(results.set_ups)
    ]
    return Selection(
        condition=Condition(),
        rows=np.concatenate([part.rows for part in parts]),
        age=np.max([part.age for part in parts], axis=0),
        weight=np.max([part.weight for part in parts], axis=0),
        duration_counts=np.any([part.duration_counts for part in parts], axis=0),
    )


def _select_among(
    results: TestSet, has_set_up: Bools, set_up: SetUp, software: Software | None
) -> Selection:
    on_default = results.on_default_branch
    in_order = results.chronological[has_set_up[results.chronological]]
    if software is None:
        of_default = in_order[on_default[in_order]]
        software = _software_of_last(results, of_default if len(of_default) else in_order)
    rows = _of_branch(results, in_order, software.branch)

    age = np.full(len(results), -1)
    is_current = results.software[rows] == software.version
    is_current &= on_default[rows] == software.on_default_branch
    age[rows] = _ages(group_numbers(results.software[rows], on_default[rows]), is_current)

    weight = np.zeros(len(results))
    duration_counts = np.zeros(len(results), bool)
    finished = rows[results.has_result[rows]]
    weight[finished], duration_counts[finished] = _weigh(results, finished, age[finished])
    return Selection(Condition(set_up, software), rows, age, weight, duration_counts)


def _of_branch(results: TestSet, rows: Ints, branch: str) -> Ints:
    """Of these rows, the default branch's and then this one's."""
    of_default = rows[results.on_default_branch[rows]]
    if branch in DEFAULT_BRANCHES:
        return of_default
    return np.append(of_default, rows[results.branch[rows] == branch])


def _software_of_last(results: TestSet, rows: Ints) -> Software:
    if not len(rows):
        return Software()
    return Software(results.software[rows[-1]], results.branch[rows[-1]])


def _ages(software_number: Ints, is_current: Bools) -> Ints:
    """For runs in the order of time: 0 if current, else 1 for the software that ran last, ..."""
    ages = np.zeros(len(software_number), np.int64)
    _, newest_first = factorize(software_number[~is_current][::-1].tolist())
    ages[~is_current] = newest_first[::-1] + 1
    return ages


def _weigh(results: TestSet, rows: Ints, age: Ints) -> tuple[Floats, Bools]:
    """For these finished runs: the weight of each outcome, and whether its duration counts."""
    if len(np.unique(age)) < 2:
        return np.ones(len(rows)), np.ones(len(rows), bool)

    road = results.road_number[rows]
    failed = results.failed[rows]
    newest_age_of_road = np.full(road.max() + 1, age.max())
    np.minimum.at(newest_age_of_road, road, age)
    superseded = age > newest_age_of_road[road]

    seconds_per_m = np.where(failed, np.nan, results.duration_s[rows] / results.length_m[rows])
    same_pace = _has_newest_pace(seconds_per_m, age)
    reruns, confirmed = _count_confirmations(road, failed, age, superseded)

    informedness = np.ones(age.max() + 1)
    for older in range(age.min() + 1, len(informedness)):
        # Another pace is a sign of another driver, until reruns show the same outcomes.
        assumed = informedness[older - 1] if same_pace[older] else 0.0
        informedness[older] = _informedness(reruns[older], confirmed[older], assumed)

    version_weight = np.interp(informedness, _INFORMEDNESS_RANGE, (0, 1))
    return np.where(superseded, 0, version_weight[age]), same_pace[age]


def _has_newest_pace(seconds_per_m: Floats, age: Ints) -> Bools:
    """For each age, whether its runs took about as long as those of the newest timed software."""
    timed = np.flatnonzero(seconds_per_m > 0)
    by_age = timed[np.argsort(age[timed], kind="stable")]
    ages, starts = np.unique(age[by_age], return_index=True)

    same_pace = np.ones(age.max() + 1, bool)
    newest_pace = None
    for one_age, runs in zip(ages, np.split(by_age, starts[1:]), strict=False):
        if len(runs) >= _FEWEST_RUNS_FOR_A_PACE:
            pace = np.median(seconds_per_m[runs])
            newest_pace = newest_pace or pace
            same_pace[one_age] = 1 / _OTHER_PACE < pace / newest_pace < _OTHER_PACE
    return same_pace


def _count_confirmations(
    road: Ints, failed: Bools, age: Ints, superseded: Bools
) -> tuple[Floats, Floats]:
    """[ages, passed or failed]: the roads that newer software ran again, and those it confirmed."""
    newest = ~superseded
    newest_failures = np.bincount(road, newest & failed)[road]
    failing_share_now = newest_failures / np.bincount(road, newest)[road]
    agreement = np.where(failed, failing_share_now, 1 - failing_share_now)

    # The runs of one road under one version are one piece of evidence together.
    road_and_age = group_numbers(road, age)
    share = superseded / np.bincount(road_and_age)[road_and_age]

    cell = 2 * age + failed
    cells = 2 * (age.max() + 1)
    reruns = np.bincount(cell, share, cells).astype(float)
    confirmed = np.bincount(cell, share * agreement, cells).astype(float)
    return reruns.reshape(-1, 2), confirmed.reshape(-1, 2)


def _informedness(reruns: Floats, confirmed: Floats, assumed: float) -> float:
    """Youden's J of the old outcomes as a forecast of the new: 1 if all hold, 0 if none tells."""
    assumed_share = (1 + assumed) / 2
    shares = (confirmed + _ASSUMED_RERUNS * assumed_share) / (reruns + _ASSUMED_RERUNS)
    return max(float(shares.sum()) - 1, 0.0)
