"""A description of a data set: its files, set-ups and software versions, each with its counts.

It is kept with the run in the registry, and not in the model file. A model file is sent to others,
who should not learn a team's paths and version names from it.
"""

from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from roadrank.arrays import Bools, factorize
from roadrank.results.conditions import Software
from roadrank.results.testset import TestSet
from roadrank.system.places import project_folder

# By judgement, what fits on a screen. A format with a file for each test has thousands.
_MAX_FILES_NAMED = 20


def describe_data(results: TestSet) -> dict[str, Any]:
    """Fit for JSON. Software versions are in the order of their first runs."""
    set_ups = [str(results.set_ups[index]) for index in results.set_up_index]
    oldest_first = results.chronological
    software = map(Software, results.software[oldest_first], results.branch[oldest_first])
    return {
        "results": len(results),
        "failures": int(results.failed.sum()),
        "origin": results.origin,
        "files": _counts(_file_names(results.source.tolist()), results.failed),
        "set_ups": _counts(set_ups, results.failed),
        "software": _counts(list(map(str, software)), results.failed[oldest_first]),
    }


def _counts(names: Sequence[str], failed: Bools) -> list[dict[str, Any]]:
    """For each distinct name, its results and failures."""
    distinct, index = factorize(names)
    results = np.bincount(index)
    failures = np.bincount(index, weights=failed)
    return [
        {"name": name, "results": int(results[row]), "failures": int(failures[row])}
        for row, name in enumerate(distinct)
    ]


def _file_names(sources: list[str]) -> list[str]:
    """For each result, its file, or the folder that stands for it where the files are many."""
    project = project_folder()
    path_of = {source: _within(project, source) for source in set(sources) if source}
    while len(set(path_of.values())) > _MAX_FILES_NAMED:
        depth = max(len(path.parts) for path in path_of.values())
        if depth <= 1:
            break
        path_of = {source: PurePath(*path.parts[: depth - 1]) for source, path in path_of.items()}
    name_of = {source: path.as_posix() for source, path in path_of.items()}
    return [name_of.get(source, "no file") for source in sources]


def _within(project: Path, source: str) -> PurePath:
    path = PurePath(source)
    return path.relative_to(project) if path.is_relative_to(project) else path
