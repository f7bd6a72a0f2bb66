"""The results that training learns from. results/selection.py decides; this says what it drops."""

import logging

import numpy as np

from roadrank.arrays import Texts
from roadrank.results.selection import select_each
from roadrank.results.testset import TestSet
from roadrank.text.escaping import counted

log = logging.getLogger(__name__)

# Enough to recognise them by, where a year of nights has hundreds.
_NAMES_IN_A_MESSAGE = 5


def drop_outdated_results(results: TestSet) -> TestSet:
    """Keeps the results that describe the current software of their set-up."""
    selection = select_each(results)
    other_branch = ~selection.applies
    if other_branch.any():
        log.warning(
            "Left out %s of other branches (%s). To train on a branch, add +data.where.branch=NAME",
            counted(int(other_branch.sum()), "result"),
            _listed(results.branch[other_branch]),
        )
    outdated = selection.applies & ~selection.counted
    if outdated.any():
        log.warning(
            "Left out %s of software that is no longer current (%s), because later runs "
            "repeat their roads or show that the car now drives differently",
            counted(int(outdated.sum()), "result"),
            _listed(results.software[outdated]),
        )
    return results.take(selection.counted)


def _listed(column: Texts) -> str:
    names = [name or "unnamed" for name in np.unique(column)]
    listed = ", ".join(names[:_NAMES_IN_A_MESSAGE])
    if len(names) > _NAMES_IN_A_MESSAGE:
        return f"{listed} and {len(names) - _NAMES_IN_A_MESSAGE} more"
    return listed
