"""What a network learns from beside outcomes: how near each run came to failing, and the path that the car drove."""

from dataclasses import replace

import numpy as np
import torch
from scipy import special, stats

from roadrank.arrays import Ints, offsets_of
from roadrank.evaluation.metrics import auc
from roadrank.networks.hazard import TRACES, HazardNetwork
from roadrank.results.conditions import CPS, SENSODAT
from roadrank.simulation.targets import speed_trace
from roadrank.training.data import Dataset, Examples
from roadrank.training.recipe import Recipe

_FEWEST_MARGINS = 20
_TELLING_AUC = 0.7  # a margin that says less of its own run's outcome is not what its name suggests
_LOGIT_SPREAD = 1.2


def with_margins(examples: Examples, dataset: Dataset, rows: Ints) -> Examples:
    """Adds the logit that each training run's margin stands for. Only its rank among its driver's counts."""
    results, logit = dataset.results, np.full(len(dataset.results), np.nan)
    strayed_m = np.full(len(results), np.nan)
    for row, driven in dataset.driven({}).items():
        strayed_m[row] = np.fmax.reduce(np.abs(driven[:, 0]))
    for nearness in (
        strayed_m,
        -results.min_oob_distance_m,
        results.max_oob_share,
    ):  # the later ones prevail
        for driver in range(len(dataset.set_ups)):
            own = rows[(dataset.head[rows] == driver) & np.isfinite(nearness[rows])]
            if (
                len(own) >= _FEWEST_MARGINS
                and auc(failed := results.failed[own], nearness[own]) >= _TELLING_AUC
            ):
                normal = special.ndtri(stats.rankdata(nearness[own]) / (len(own) + 1))
                logit[own] = _LOGIT_SPREAD * (normal + special.logit(failed.mean()))
    if np.isnan(logit).all():
        return examples
    added = {"margin_logit": np.nan_to_num(logit), "has_margin": np.isfinite(logit)}
    tensors = {name: torch.from_numpy(values).to(examples.values) for name, values in added.items()}
    return replace(examples, per_road=examples.per_road | tensors)


def with_traces(
    examples: Examples, dataset: Dataset, network: HazardNetwork, recipe: Recipe
) -> Examples:
    """Adds the network's present traces as targets, so that a few real outcomes do not wash out its pre-training.

    Where a result has a trajectory, it takes the place of the fitted stand-in whose set-up is nearest.
    """
    usable = recipe.trainer.trajectory_weight and "step_m" in recipe.config.features
    driven = dataset.driven(recipe.config.features) if usable else {}
    if not (recipe.weights or driven):
        return examples
    traces = examples.values.new_zeros(examples.values.shape[1], TRACES)
    for group, batch, outputs in examples.outputs(network, np.arange(len(examples.counts))):
        traces[examples.step_rows(group)] = outputs["traces"][batch["places"] > 0]
    if not driven:
        return replace(examples, per_step={"traces": traces})
    real, starts = np.full(traces.shape, np.nan, np.float32), offsets_of(examples.counts)
    columns = [2 * set_up.nearest([SENSODAT, CPS]) for set_up in dataset.set_ups]
    for row, own in driven.items():
        own, column = own[: examples.counts[row]], columns[dataset.head[row]]
        real[starts[row] : starts[row] + len(own), column : column + 2] = np.c_[
            own[:, 0], speed_trace(own[:, 1])
        ]
    known = (given := torch.from_numpy(real).to(traces)).isfinite()
    weights = torch.where(known, recipe.trainer.trajectory_weight, float(bool(recipe.weights)))
    return replace(
        examples, per_step={"traces": torch.where(known, given, traces), "trace_weights": weights}
    )
