"""Step 3: hold the measurements against the thresholds."""

from dataclasses import replace

import numpy as np

from roadrank.arrays import Ints, Texts
from roadrank.evaluation.significance import (
    Comparison,
    Gain,
    clusters_of_each_outcome,
    gain,
    significance_of_either,
)
from roadrank.gate.held_out import HeldOutSet
from roadrank.gate.rankings import Rankings
from roadrank.gate.serving import ServingTrial
from roadrank.gate.thresholds import MIN_CAMPAIGNS, MIN_SUBGROUP_ROADS, Thresholds
from roadrank.gate.verdict import Check
from roadrank.ranking.fallback import forgotten_set_ups, untested_set_ups
from roadrank.ranking.model import Model
from roadrank.results.target import MARGIN


def check_roads(held_out: HeldOutSet, thresholds: Thresholds) -> Check:
    """Whether there are enough failing and passing roads to compare the models on."""
    if held_out.target.kind == MARGIN:
        return _check_roads_with_margins(held_out, thresholds)
    rows = held_out.compared
    failed = held_out.results.failed[rows]
    failing, passing = clusters_of_each_outcome(failed, held_out.results.family[rows])
    needed = thresholds.min_roads_of_each_outcome
    detail = f"{failing} failing and {passing} passing roads can be used. It takes {needed} of each"

    lacking = []
    if failing < needed:
        lacking.append(f"{needed - failing} more failing")
    if passing < needed:
        lacking.append(f"{needed - passing} more passing")
    if lacking:
        return Check("roads", False, f"{detail}, so add {' and '.join(lacking)} roads")
    if held_out.split_by == "geometry":
        return Check("roads", True, detail)

    campaigns = min(clusters_of_each_outcome(failed, held_out.cluster[rows]))
    return _check_spread(detail, "each outcome", campaigns, held_out.split_by)


def _check_roads_with_margins(held_out: HeldOutSet, thresholds: Thresholds) -> Check:
    rows = held_out.compared
    road_count = len(np.unique(held_out.results.family[rows]))
    needed = 2 * thresholds.min_roads_of_each_outcome
    detail = f"Too few roads fail, so margins decide. {road_count} roads can be used"
    detail += f". It takes {needed}"
    if road_count < needed:
        return Check("roads", False, f"{detail}, so add {needed - road_count} more")
    if held_out.split_by == "geometry":
        return Check("roads", True, detail)

    campaigns = len(np.unique(held_out.cluster[rows]))
    return _check_spread(detail, "they", campaigns, held_out.split_by)


def _check_spread(detail: str, subject: str, campaigns: int, column: str) -> Check:
    """Whether the roads come from enough campaigns, or values of another column to split by."""
    detail += f". The challenger's data was split by {column}, so {subject} must occur under"
    detail += f" {MIN_CAMPAIGNS} values of {column}, and here that is {campaigns}"
    if campaigns < MIN_CAMPAIGNS:
        return Check("roads", False, f"{detail}. Add results of {MIN_CAMPAIGNS - campaigns} more")
    return Check("roads", True, detail)


def check_set_ups(challenger: Model, incumbent: Model) -> list[Check]:
    """A failed check if the challenger lacks a set-up that the user's champion learned."""
    forgotten = forgotten_set_ups(challenger, incumbent)
    if not forgotten:
        return []
    detail = f"The champion learned {'; '.join(map(str, forgotten))}, and the challenger did not. "
    detail += "Train on the results of every set-up, or under another --model-name"
    return [Check("set-ups", False, detail)]


def check_coverage(held_out: HeldOutSet, incumbent: Model) -> list[Check]:
    """A failed check if no compared result has some set-up that the user's champion learned.

    The challenger would answer for that set-up too, and a loss under it could not show.
    """
    indexes = np.unique(held_out.set_up_index[held_out.compared])
    untested = untested_set_ups(incumbent, [held_out.set_ups[index] for index in indexes])
    if not untested:
        return []
    detail = f"The champion learned {'; '.join(map(str, untested))}, and no result that can be "
    detail += "used is of that set-up. It takes results of every set-up that the champion learned"
    return [Check("coverage", False, detail)]


def check_serving(trial: ServingTrial, thresholds: Thresholds) -> list[Check]:
    if trial.fault:
        return [Check("valid", False, trial.fault)]
    took_s = trial.seconds_per_100_tests
    limit_s = thresholds.max_seconds_per_100_tests
    latency = f"Ordering 100 tests took {took_s:.3f} s. The limit is {limit_s:g} s"
    return [
        Check("valid", True, "Every answer held each test once, even with malformed roads"),
        Check("latency", took_s <= limit_s, latency),
    ]


def check_ranking(rankings: Rankings, thresholds: Thresholds) -> list[Check]:
    """A model is served in two modes, with and without a history.

    So the challenger must be better in at least one mode, and worse in neither.
    """
    comparisons = {
        "without history": rankings.without_history,
        "with history": rankings.with_history,
    }
    gains = _gains(comparisons)
    if not gains:
        return [Check("gain", False, "Too few roads with different results can be compared")]
    set_up_losses = _losses_under_set_ups(comparisons, rankings, thresholds)
    return [
        _check_gain(gains, thresholds),
        _check_no_loss(gains, set_up_losses, thresholds),
        _check_file(rankings, thresholds),
        _check_campaigns(rankings, thresholds),
    ]


def _check_gain(gains: dict[str, Gain], thresholds: Thresholds) -> Check:
    significance = thresholds.significance
    if len(gains) == 2:  # two chances to pass, so each is tested at a stricter level
        without_history, with_history = gains.values()
        significance = significance_of_either(without_history, with_history, significance)

    # The null hypothesis is that the challenger gains no more than the minimum.
    min_gain = thresholds.min_apfd_gain
    excess = {mode: replace(apfd, second=apfd.second + min_gain) for mode, apfd in gains.items()}
    best_mode = min(excess, key=lambda mode: excess[mode].p_value)
    p_value = excess[best_mode].p_value
    passed = p_value < significance

    best = gains[best_mode]
    detail = f"{_title(best)} {best_mode} is {_versus_champion(best)} ({_p_text(p_value)})"
    if not passed:
        detail += f". It must be significantly higher (p < {significance:.2g})"
        if min_gain:
            detail += f", by more than {min_gain:g}"
    return Check("gain", passed, detail)


def _check_no_loss(
    gains: dict[str, Gain], set_up_losses: list[str], thresholds: Thresholds
) -> Check:
    """No significant loss over all results, and none under any one set-up."""
    losses = [
        f"{_title(apfd)} {mode} is {_loss_text(apfd)}"
        for mode, apfd in gains.items()
        if _is_worse(apfd, thresholds.significance)
    ]
    losses += set_up_losses
    if losses:
        return Check("no loss", False, ". ".join([*losses, "It must not be significantly lower"]))
    figures = [_figures_text(apfd, mode, "champion") for mode, apfd in gains.items()]
    title = _title(next(iter(gains.values())))
    return Check("no loss", True, f"{title} is {' and '.join(figures)}")


def _losses_under_set_ups(
    comparisons: dict[str, Comparison], rankings: Rankings, thresholds: Thresholds
) -> list[str]:
    """A sentence for each significant loss, which a gain under another set-up could hide."""
    if len(set(rankings.set_up)) < 2:
        return []
    losses = []
    for mode, comparison in comparisons.items():
        gains = _subgroup_gains(comparison, rankings.set_up, rankings.family)
        for set_up, apfd in gains.items():
            if _is_worse(apfd, thresholds.significance / len(gains)):  # Bonferroni's correction
                losses.append(f"Under {set_up}, {apfd.metric} {mode} is {_loss_text(apfd)}")
    return losses


def _check_file(rankings: Rankings, thresholds: Thresholds) -> Check:
    """Out-of-fold scores come from the folds' networks, so the served one is checked too."""
    trained_on = rankings.trained_on
    if not trained_on.any():
        return Check("file", True, "Every score came from the model file itself")

    out_of_fold_risk = rankings.without_history.first
    against_incumbent = replace(rankings.without_history, first=rankings.file_risk)
    against_out_of_fold = replace(against_incumbent, second=out_of_fold_risk)
    on_training_roads = gain(against_out_of_fold.take(trained_on))
    on_new_roads = gain(against_incumbent.take(~trained_on))

    gains = []
    figures = []
    if on_training_roads is not None:
        gains.append(on_training_roads)
        figures.append(_figures_text(on_training_roads, "on its training roads", "out of fold"))
    if on_new_roads is not None:
        gains.append(on_new_roads)
        figures.append(_figures_text(on_new_roads, "on new roads", "champion"))
    if not gains:
        return Check("file", True, "There are too few roads to check the model file itself")

    detail = f"The model file's own {gains[0].metric} is {' and '.join(figures)}"
    if any(_is_worse(apfd, thresholds.significance) for apfd in gains):
        return Check("file", False, f"{detail}. It must not be significantly lower")
    return Check("file", True, detail)


def _check_campaigns(rankings: Rankings, thresholds: Thresholds) -> Check:
    """No campaign's loss is both large and significant."""
    gains = _subgroup_gains(rankings.without_history, rankings.campaign, rankings.family)
    max_loss = thresholds.max_campaign_apfd_loss
    losses = []
    for campaign, apfd in gains.items():
        # Bonferroni's correction: among dozens of campaigns, one would often lose by chance.
        significant = _is_worse(apfd, thresholds.significance / len(gains))
        if significant and -apfd.difference > max_loss:
            losses.append(f"In campaign {campaign!r}, {apfd.metric} is {_loss_text(apfd)}")
    if losses:
        rule = f"No campaign may lose significantly and by more than {max_loss:g}"
        return Check("campaigns", False, ". ".join([*losses, rule]))
    detail = f"No campaign is clearly worse ({len(gains)} had enough roads to check)"
    return Check("campaigns", True, detail)


def _gains(comparisons: dict[str, Comparison]) -> dict[str, Gain]:
    """The gain in APFD of each comparison that has enough roads for one."""
    gains = {name: gain(comparison) for name, comparison in comparisons.items()}
    return {name: apfd for name, apfd in gains.items() if apfd is not None}


def _subgroup_gains(comparison: Comparison, subgroup: Texts, family: Ints) -> dict[str, Gain]:
    """The gain within each campaign or set-up that has enough roads.

    The error is clustered by family, because a subgroup may hold only one campaign.
    """
    by_family = replace(comparison, cluster=family)
    large_enough = {}
    for name in np.unique(subgroup):
        part = by_family.take(subgroup == name)
        if part.clusters_of_rarer_side >= MIN_SUBGROUP_ROADS:
            large_enough[name] = part
    return _gains(large_enough)


def _is_worse(apfd: Gain, significance: float) -> bool:
    return -apfd.difference > apfd.margin(significance)


def _title(apfd: Gain) -> str:
    """The metric's name at the start of a sentence."""
    return apfd.metric[0].upper() + apfd.metric[1:]


def _versus_champion(apfd: Gain) -> str:
    if apfd.difference == 0:
        return "the same as the champion's"
    direction = "higher" if apfd.difference > 0 else "lower"
    return f"{abs(apfd.difference):.3f} {direction} than the champion's"


def _figures_text(apfd: Gain, where: str, baseline: str) -> str:
    return f"{apfd.first:.3f} {where} ({baseline}: {apfd.second:.3f})"


def _loss_text(apfd: Gain) -> str:
    """With the p-value of the one-sided test for a loss."""
    return f"{_versus_champion(apfd)} ({_p_text(1 - apfd.p_value)})"


def _p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
