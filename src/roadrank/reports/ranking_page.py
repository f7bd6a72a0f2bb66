"""A ranking as a page: what to expect of it, and its first roads."""

import os

import numpy as np

from roadrank.arrays import Floats
from roadrank.ranking.ranker import Ranker, Ranking
from roadrank.reports.charts import Chart, Line
from roadrank.reports.pages import Drawing
from roadrank.reports.rendering import render
from roadrank.results.testset import TestSet
from roadrank.text.escaping import counted, percent
from roadrank.text.times import format_duration

# Both were set by eye.
_ROADS_DRAWN = 24
_POINTS_OF_THE_CURVE = 200

_NEARNESS_TEXT = (
    "The model learned from margins alone, so it cannot say how many tests will fail. "
    "The tests that should come nearest to failing are first."
)


def ranking_page(
    ranker: Ranker, suite: TestSet, whole: Ranking, budget_s: float | None = None
) -> str:
    """The chart shows the `whole` order, and the drawings only what fits in the budget."""
    ranking = whole if budget_s is None else whole.within(budget_s)
    ranked = np.isfinite(whole.score)
    risk = whole.risk[ranked]
    duration_s = whole.duration_s[ranked]

    sentences = ["No test has a road that can be ranked."]
    charts = []
    if ranked.any() and whole.is_nearness:
        sentences = [_NEARNESS_TEXT]
        if budget_s is not None:
            sentences.append(f"{_budget_text(ranking, budget_s)}.")
    elif ranked.any():
        sentences = [_expected_failures_text(risk, duration_s)]
        if budget_s is not None:
            failures = f"of which about {ranking.risk.sum():,.0f} should fail"
            sentences.append(f"{_budget_text(ranking, budget_s)}, {failures}.")
        charts = [_expected_failures_chart(risk, duration_s, budget_s)]

    drawn_count = min(np.isfinite(ranking.score).sum(), _ROADS_DRAWN)
    prefix = _common_folder(ranking.ids[:drawn_count])
    drawings = [_drawing(ranker, suite, ranking, place, prefix) for place in range(drawn_count)]
    return render(
        "ranking.html",
        ranker=ranker,
        sentences=sentences,
        charts=charts,
        prefix=prefix,
        drawings=drawings,
    )


def _expected_failures_text(risk: Floats, duration_s: Floats) -> str:
    tests_for_half = int(risk.cumsum().searchsorted(risk.sum() / 2)) + 1
    first_part = counted(tests_for_half, "test")
    if np.isfinite(duration_s).all():
        time_for_half = format_duration(duration_s[:tests_for_half].sum())
        first_part += f", or {time_for_half} of {format_duration(duration_s.sum())}"
    return (
        f"About {risk.sum():,.0f} of {counted(len(risk), 'test')} should fail. "
        f"Half of those failures should show in the first {first_part}."
    )


def _budget_text(within_budget: Ranking, budget_s: float) -> str:
    tests = counted(len(within_budget.ids), "test")
    return f"The budget of {format_duration(budget_s)} holds {tests}"


def _expected_failures_chart(risk: Floats, duration_s: Floats, budget_s: float | None) -> Chart:
    if np.isfinite(duration_s).all():
        x_label = "Minutes of simulation"
        spent = np.append(0, duration_s.cumsum() / 60)
    else:
        x_label = "Tests run"
        spent = np.arange(len(risk) + 1.0)
    share_found = np.append(0, risk.cumsum() / risk.sum())

    points = np.linspace(0, len(risk), _POINTS_OF_THE_CURVE).astype(int)
    curve = Line("this order", spent[points], share_found[points])
    bottom_to_top = np.array([0.0, 1.0])
    references = [Line("random order", np.array([0, spent[-1]]), bottom_to_top)]
    if budget_s is not None:
        budget_minutes = min(budget_s / 60, spent[-1])
        references.append(Line("the budget", np.full(2, budget_minutes), bottom_to_top))
    return Chart("Expected failures", x_label, "Failures found", [curve], references, y_shares=True)


def _common_folder(ids: list[str]) -> str:
    """The folder that all the ids begin with, which the page says only once."""
    common = os.path.commonprefix(ids)  # noqa: RUF071 (ids are not paths of this system)
    last_separator = max(common.rfind("/"), common.rfind("\\"))
    return common[: last_separator + 1]


def _drawing(ranker: Ranker, suite: TestSet, ranking: Ranking, place: int, prefix: str) -> Drawing:
    score = ranking.score[place]
    duration_s = ranking.duration_s[place]
    caption = percent(score)
    if ranking.is_nearness:
        caption = f"nearness {score:.3f}"
    if np.isfinite(duration_s):
        done_after = format_duration(ranking.duration_s[: place + 1].sum())
        caption += f", {duration_s:.0f} s, done after {done_after}"
    name = f"{place + 1}. {ranking.ids[place].removeprefix(prefix)}"
    road = suite.distinct_roads[suite.road_index[ranking.rows[place]]]
    return Drawing.of(name, caption, road, ranker.model)
