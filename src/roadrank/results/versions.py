"""The order of the software versions among some results."""

import re

import numpy as np

from roadrank.arrays import Floats, Ints, Texts


def version_ages(software: Texts, run_at: Floats) -> Ints:
    """For each run, 0 if it is of the newest version, 1 for the one before, and so on.

    A version is as old as its first run. Where no time is known, names decide, so that v10 follows v9.
    """
    first_run: dict[str, float] = {}
    for name, time in zip(
        software.tolist(), np.nan_to_num(run_at, nan=-np.inf).tolist(), strict=True
    ):
        first_run[name] = min(first_run.get(name, np.inf), time)
    by_name = {name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in first_run}
    newest_first = sorted(
        first_run, key=lambda name: (first_run[name], by_name[name]), reverse=True
    )
    age_of = {name: age for age, name in enumerate(newest_first)}
    return np.array([age_of[name] for name in software.tolist()], np.int64)
