"""Which test to run next: the one whose record is likeliest to be wrong.

A test that was never run hides a failure with the model's risk. One that passed may have regressed since, the more so
if roads like it have. One that failed may have been fixed. How often releases do either is learned from the record.
"""

from collections import deque

import numpy as np

from roadrank.arrays import Floats
from roadrank.execution.likeness import Likeness
from roadrank.execution.outcomes import Outcomes
from roadrank.results.testset import FAILED, NO_RESULT, PASSED

# For tests that last passed and that last failed: the share that a release changes, and the tests that guess is worth.
_CHANGE_RATES, _PRIOR_TESTS = np.array([0.03, 0.4]), np.array([25.0, 6.0])
_FLAKY_SHARE = 0.015  # of runs
_FIX_WORTH, _CONFIRMATION_WORTH = (
    0.32,
    0.2,
)  # against finding a failure; and the latter against finding a fix
_FLAKY_WORTH = 0.02
_UNNAMED_RELEASES = 0.5  # assumed in each round of the suite, where versions have no names
_REGRESSIONS_FOLLOWED = 40
_CHANCE_REGRESSIONS = 0.3  # of a road's own regression, which may have nothing to do with its shape
# The most that a near-copy of a new failure is worth, and of a regression: there it still comes before routine reruns.
_NEAR_COPY_WORTH = (0.02, 0.1)


class Chooser:
    def __init__(self, likeness: Likeness, count: int, versioned: bool) -> None:
        self.outcomes, self._likeness = Outcomes(count), likeness
        self._drift = 0.02 if versioned else _UNNAMED_RELEASES
        self._version = 0
        # [last outcome, (changes, releases seen)], over all versions and under the present one.
        self._changes, self._present_changes = np.zeros((2, 2, 2))
        self._regressions: deque[tuple[int, int]] = deque(
            maxlen=_REGRESSIONS_FOLLOWED
        )  # the test and the version
        self._similarity: dict[int, Floats] = {}
        self._regressed_in, self._held_in = np.full(
            (2, count), -1
        )  # the last version that broke a test, or did not
        self._doubt, self._flaky_share = np.zeros(count), np.full(count, np.nan)
        self._most, self._suspect = np.ones(count), np.zeros(count, bool)

    def start_version(self, version: int) -> None:
        if version != self._version:
            self._version, self._present_changes = version, np.zeros((2, 2))

    def record(self, row: int, outcome: int, tonight: bool = False) -> None:
        """Earlier results must come oldest first."""
        known, last = self.outcomes, int(self.outcomes.last[row])
        releases = self._releases_since(row)
        known.add(row, outcome, self._version)
        if tonight and outcome != PASSED and last != FAILED:
            self._most[self._likeness.near_copies(row)] = _NEAR_COPY_WORTH[last == PASSED]
        if NO_RESULT in (outcome, last):
            return
        flaky = (outcome != last or not np.isnan(self._flaky_share[row])) and known.is_flaky(row)
        self._flaky_share[row] = known.failing_share(row) if flaky else np.nan
        # A change that releases seldom bring is more likely a flaky run, which a rerun would show.
        self._doubt[row] = (
            0
            if flaky or outcome == last
            else _FLAKY_SHARE / (_FLAKY_SHARE + self._rates()[last] * releases)
        )
        # One that has changed before is rerun first of all, so that it is not called a regression time after time.
        self._suspect[row] = (
            tonight and self._doubt[row] > 0 and outcome == FAILED and len(known.flips(row)) > 1
        )
        if not flaky:
            for table in (self._changes, self._present_changes):
                table[last] += outcome != last, releases
        if last == PASSED and outcome == FAILED and not flaky:
            self._regressions.append((row, self._version))
            self._regressed_in[row] = self._version
        elif outcome == PASSED and (flaky or last == PASSED):
            self._held_in[row], self._regressed_in[row] = self._version, -1

    def wants_rerun(self, row: int) -> bool:
        """To confirm a regression, or a fix that no release explains."""
        return bool(self._doubt[row] > (0 if self.outcomes.last[row] == FAILED else 0.15))

    def chances(self, first_risk: Floats, risk: Floats) -> Floats:
        """Of failing now, from the record and the risks of a first run and of a rerun."""
        known, (regression_rate, fix_rate) = self.outcomes, self._rates()
        releases = self._releases_since(slice(None))
        passed = known.last == PASSED
        proneness = (risk + 0.3) / (risk[passed].mean() + 0.3) if passed.any() else 1
        regressed = np.maximum(
            1 - (1 - np.minimum(regression_rate * proneness, 0.95)) ** releases,
            self._like_regressions(),
        )
        changed = np.maximum(
            np.where(passed, regressed, 1 - (1 - fix_rate) ** releases), self._doubt
        )
        changed += _FLAKY_SHARE * (1 - changed) * np.where(passed, risk, 1 - risk)
        chances = np.where(
            known.last == NO_RESULT, first_risk, np.where(passed, changed, 1 - changed)
        )
        return np.where(np.isnan(self._flaky_share), chances, self._flaky_share)

    def values(self, chances: Floats) -> Floats:
        """What running each test is worth. Waiting adds to it without bound, so that no test is left out for ever."""
        known = self.outcomes
        news = np.where(known.last == FAILED, _FIX_WORTH * (1 - chances), chances)
        news *= np.where(
            (known.last == FAILED) & (known.version == self._version) & (self._doubt > 0),
            _CONFIRMATION_WORTH,
            1,
        )
        news = np.where(known.last == FAILED, news, np.minimum(news, self._most))
        news = np.where(np.isnan(self._flaky_share), news, _FLAKY_WORTH)
        news += self._suspect
        rounds = (known.attempts - known.attempt) / len(news)
        return news + np.where(known.attempt == 0, 0.03 * rounds**4, 0.003 * rounds**2)

    def _releases_since(self, rows: int | slice) -> Floats:
        """Since these tests last ran: the named releases, and those assumed for each round of the suite."""
        known = self.outcomes
        unnamed: Floats = self._drift * (known.attempts - known.attempt[rows]) / len(known.last)
        return unnamed + abs(self._version - known.version[rows])

    def _rates(self) -> Floats:
        """The present version's own, drawn towards those of all versions."""
        overall = (self._changes[:, 0] + _CHANGE_RATES * _PRIOR_TESTS) / (
            self._changes[:, 1] + _PRIOR_TESTS
        )
        changes, releases = self._present_changes.T
        return np.minimum((changes + overall * _PRIOR_TESTS) / (releases + _PRIOR_TESTS), 0.9)

    def _like_regressions(self) -> Floats:
        """For tests not run since a regression, by how many of the roads like that one have regressed too."""
        followed = {
            row: version for row, version in self._regressions if self._regressed_in[row] >= 0
        }
        self._similarity = {
            row: self._similarity[row]
            if row in self._similarity
            else self._likeness.similarity(row)
            for row in followed
        }
        chances = np.zeros(len(self._doubt))
        for row, version in followed.items():
            similarity = self._similarity[row]
            regressed, held = (
                similarity @ (self._regressed_in >= version),
                similarity @ (self._held_in >= version),
            )
            untested = (
                self.outcomes.version < version
                if self._drift < _UNNAMED_RELEASES
                else self.outcomes.attempt < self.outcomes.attempt[row]
            )
            np.maximum(
                chances,
                similarity * untested * (regressed - _CHANCE_REGRESSIONS) / (regressed + held),
                out=chances,
            )
        return chances
