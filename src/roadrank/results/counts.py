"""How many runs there are under each condition, for `roadrank results list`."""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import factorize, group_numbers
from roadrank.results.conditions import SetUp
from roadrank.results.testset import TestSet


@dataclass(frozen=True)
class ConditionCounts:
    set_up: SetUp
    software: str
    branch: str  # empty for the default branch
    runs: int  # that passed or failed
    tests: int  # that have such a run
    failures: int
    errors: int
    origin: str
    first_run_at: float
    last_run_at: float


def count_by_condition(results: TestSet) -> list[ConditionCounts]:
    """In the order of the conditions' first runs."""
    if not len(results):
        return []
    branch = np.where(results.on_default_branch, "", results.branch)
    condition = group_numbers(results.set_up_index, results.software, branch)
    _, place = factorize(condition[results.chronological].tolist())
    rows = results.chronological[np.argsort(place, kind="stable")]
    rows_of_conditions = np.split(rows, np.bincount(place).cumsum()[:-1])
    return [_count(results.take(rows), branch[rows[0]]) for rows in rows_of_conditions]


def _count(runs: TestSet, branch: str) -> ConditionCounts:
    return ConditionCounts(
        set_up=runs.set_ups[0],
        software=runs.software[0],
        branch=branch,
        runs=int(runs.has_result.sum()),
        tests=len(set(runs.ids[runs.has_result])),
        failures=int(runs.failed.sum()),
        errors=int((~runs.has_result).sum()),
        origin=runs.origin,
        first_run_at=runs.run_at[0],
        last_run_at=runs.run_at[-1],
    )
