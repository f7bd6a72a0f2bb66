"""A sweep's charts: how its trials scored, and which settings mattered."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from roadrank.text.escaping import printable


def history_png(
    score_by_trial: Mapping[int, float], untuned_score: float | None, metric: str
) -> bytes:
    """The score of each completed trial, by its number, the best so far, and the untuned one."""
    numbers = sorted(score_by_trial)
    scores = [score_by_trial[number] for number in numbers]
    figure, axes = _new_chart("Completed trials")
    axes.scatter(numbers, scores, label="trial")
    axes.step(numbers, np.maximum.accumulate(scores), "C1", where="post", label="best so far")
    if untuned_score is not None:
        axes.axhline(untuned_score, color="grey", linestyle=":", label="untuned recipe")
    axes.set_xlabel("trial number")
    axes.set_ylabel(metric)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(frameon=False)
    return _png(figure)


def importance_png(importances: Mapping[str, float], metric: str) -> bytes:
    """A bar for each searched setting, with the most important at the top."""
    if not importances:
        figure, axes = _new_chart("There are too few trials to tell which settings matter")
        axes.set_axis_off()
        return _png(figure)
    settings = sorted(importances, key=lambda setting: importances[setting])
    positions = range(len(settings))
    figure, axes = _new_chart("Hyperparameter importance")
    axes.barh(positions, [importances[setting] for setting in settings])
    axes.set_yticks(positions, [printable(setting) for setting in settings], parse_math=False)
    axes.set_xlabel(f"share of the importance for a high {metric}")
    axes.xaxis.set_major_formatter(PercentFormatter(xmax=1, decimals=0))
    return _png(figure)


def _new_chart(title: str) -> tuple[Figure, Axes]:
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.set_title(title)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()
