"""An evaluation as figures: the report's Table III, and what belongs beside it."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.evaluation.comparison import Comparison, gain
from roadrank.evaluation.evaluator import CURVE, Entry, Evaluation
from roadrank.roads.identity import road_numbers


class Measure(NamedTuple):
    key: str
    title: str
    decimals: int


MEASURES = [
    Measure("apfd", "APFD", 3),
    Measure("apfdc", "APFDc", 3),
    Measure("auc", "AUC", 3),
    Measure("first_fault_s", "first fault s", 0),
    Measure("last_fault_s", "last fault s", 0),
    Measure("initialize_s", "initialize s", 4),
    Measure("prioritize_s", "prioritize s", 4),
    Measure("seconds_per_fault", "s/fault", 1),
    Measure("faults_per_test", "faults/test", 3),
    Measure("diversity", "diversity", 4),
]


def summarise(evaluation: Evaluation) -> dict[str, Any]:
    pool = evaluation.pool
    return {
        "origin": pool.origin,
        "data": pool.fingerprint,
        "tests": len(pool),
        "failing_tests": int(pool.failed.sum()),
        "suites": evaluation.suites,
        "suites_without_failure": evaluation.suites_without_failure,
        "settings": evaluation.settings,
        "notes": _notes(evaluation),
        "tools": [_tool(evaluation, entry) for entry in evaluation.entries],
    }


def shown_measures(summary: dict[str, Any]) -> list[Measure]:
    return [measure for measure in MEASURES if any(measure.key in tool["metrics"] for tool in summary["tools"])]


def failures_found(evaluation: Evaluation) -> list[list[float]]:
    """Rows of the share of time spent, then each entry's mean share of failures found by then."""
    return np.array([CURVE, *(np.mean(entry.curves, 0, float) for entry in evaluation.entries)]).T.tolist()


def mean_places(entry: Entry) -> tuple[Bools, Floats]:
    """Which tests the tool ever ordered, and each one's mean place in its suites, from 0 (first) to 1."""
    return entry.appearances > 0, entry.place_sum / np.maximum(entry.appearances, 1)


def _tool(evaluation: Evaluation, entry: Entry) -> dict[str, Any]:
    figures = {}
    for measure, _, _ in MEASURES:
        values = np.array([treatment.get(measure, np.nan) for treatment in entry.treatments])
        if len(values := values[np.isfinite(values)]):
            deviation = values.std(ddof=1) if len(values) > 1 else 0
            statistics = {"max": values.max(), "mean": values.mean(), "std": deviation, "min": values.min()}
            figures[measure] = {name: float(value) for name, value in statistics.items()}
    return {
        "tool": entry.label,
        "valid_share": float(np.mean([not treatment["invalid"] for treatment in entry.treatments])),
        "invalid": _reasons(entry),
        "trained_on": entry.trained_on,
        "apfd_margin": _margin(evaluation, entry) if entry in evaluation.entries[:-2] else None,
        "metrics": figures,
    }


def _reasons(entry: Entry) -> dict[str, int]:
    reasons = Counter(t[key] for t in entry.treatments for key in ("invalid", "invalid_selection") if t.get(key))
    return dict(reasons.most_common(5))


def _margin(evaluation: Evaluation, entry: Entry) -> float | None:
    """Half of a 95% interval on mean APFD. It comes from resampling roads, since suites share them."""
    pool, (ordered, place) = evaluation.pool, mean_places(entry)
    level = np.zeros(len(pool))
    found = gain(Comparison(pool.failed, road_numbers(pool.signatures), level.astype(int), -place, level).take(ordered))
    return found.margin(0.025) if found else None


def _notes(evaluation: Evaluation) -> list[str]:
    pool, notes = evaluation.pool, []
    if pool.origin != "real":
        notes.append(f"These results are {pool.origin}.")
    if evaluation.left_out_as_seen:
        notes.append(f"Left out {evaluation.left_out_as_seen:,} tests on roads that a model here was trained on.")
    for entry in evaluation.entries:
        if entry.trained_on:
            notes.append(
                f"{entry.label} was trained on {entry.trained_on:,} of these {len(pool):,} tests, which flatters it."
            )
        reasons = _reasons(entry).items()
        notes += [f"{entry.label} was invalid {count:,} times: {reason}" for reason, count in reasons]
        if entry.model and entry.model.simulated:
            notes.append(f"{entry.label} was trained on simulated results.")
    if evaluation.suites_without_failure:
        fate = "score 1.0" if evaluation.procedure.score_suites_without_failure else "are left out"
        notes.append(
            f"{evaluation.suites_without_failure:,} of {evaluation.suites:,} suites hold no failure and {fate}."
        )
    if not evaluation.timed:
        notes.append(f"{np.isnan(pool.duration_s).sum():,} tests have no duration, so metrics in seconds are left out.")
    return notes
