"""A ranking as a page: what to expect of it, and its first roads."""

import os

import numpy as np

from roadrank.ranking.ranker import Ranker, Ranking
from roadrank.reports.charts import Chart, Line
from roadrank.reports.pages import Drawing, render
from roadrank.results.testset import TestSet
from roadrank.text.escaping import counted
from roadrank.text.times import span_text

_ROADS_DRAWN = 24


def ranking_page(
    ranker: Ranker, suite: TestSet, whole: Ranking, budget_s: float | None = None
) -> str:
    ranking = whole if budget_s is None else whole.within(budget_s)
    risk, duration_s = (
        values[np.isfinite(whole.risk)] for values in (whole.risk, whole.duration_s)
    )
    sentences, charts = ["No test has a road that can be ranked."], []
    if len(risk):
        timed, half = (
            np.isfinite(duration_s).all(),
            int(risk.cumsum().searchsorted(risk.sum() / 2)) + 1,
        )
        taking = (
            f", or {span_text(duration_s[:half].sum())} of {span_text(duration_s.sum())}"
            if timed
            else ""
        )
        sentences = [
            f"About {risk.sum():,.0f} of {counted(len(risk), 'test')} should fail. "
            f"Half of those failures should show in the first {counted(half, 'test')}{taking}."
        ]
        spent = np.append(0, duration_s.cumsum() / 60 if timed else np.arange(1.0, len(risk) + 1))
        found = np.append(0, risk.cumsum() / risk.sum())
        references = [Line("random order", spent[[0, -1]], found[[0, -1]])]
        if budget_s is not None:
            references.append(
                Line("the budget", np.full(2, min(budget_s / 60, spent[-1])), found[[0, -1]])
            )
            sentences.append(
                f"The budget of {span_text(budget_s)} holds {counted(len(ranking.ids), 'test')}, "
                f"of which about {ranking.risk.sum():,.0f} should fail."
            )
        across, some = (
            "Minutes of simulation" if timed else "Tests run",
            np.linspace(0, len(risk), 200).astype(int),
        )
        line = Line("this order", spent[some], found[some])
        charts = [
            Chart("Expected failures", across, "Failures found", [line], references, y_shares=True)
        ]
    return render(
        "ranking.html",
        ranker=ranker,
        sentences=sentences,
        charts=charts,
        **_roads(ranker, suite, ranking),
    )


def _roads(ranker: Ranker, suite: TestSet, ranking: Ranking) -> dict[str, object]:
    """The folder that all their ids begin with is said once."""
    count = min(np.isfinite(ranking.risk).sum(), _ROADS_DRAWN)
    shared = os.path.commonprefix(ranking.ids[:count])  # noqa: RUF071 (ids are not paths)
    prefix, drawings = shared[: max(shared.rfind("/"), shared.rfind("\\")) + 1], []
    for place in range(count):
        risk, own_s = ranking.risk[place], ranking.duration_s[place]
        caption = "over 99.9%" if risk > 0.999 else f"{risk:.1%}"
        if np.isfinite(own_s):
            caption += (
                f", {own_s:.0f} s, done after {span_text(ranking.duration_s[: place + 1].sum())}"
            )
        name = f"{place + 1}. {ranking.ids[place].removeprefix(prefix)}"
        drawings.append(Drawing.of(name, caption, suite.roads[ranking.rows[place]], ranker.model))
    return {"prefix": prefix, "drawings": drawings}
