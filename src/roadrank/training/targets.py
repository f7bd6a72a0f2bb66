"""What a network learns from beside outcomes: each run's margin, and the path that the car drove.

A trace is something that the network predicts at each step, such as a stand-in driver's offset
from the middle of the lane. simulation/panel.py lists them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import special, stats
from torch import Tensor

from roadrank.arrays import Bools, Floats, Ints, offsets_of, ranges
from roadrank.evaluation.metrics import auc
from roadrank.networks.hazard import HazardNetwork
from roadrank.results.conditions import CPS, SENSODAT
from roadrank.simulation.targets import speed_trace
from roadrank.training.data import Dataset, DrivenPath, Examples, StepTable
from roadrank.training.recipe import Recipe

# These three were set by judgement, and no benchmark has tuned them.
# Ranks among fewer margins than this are too coarse to learn from.
_MIN_MARGINS = 20
# A margin that predicts its own run's outcome worse than this does not measure nearness to failing.
_MIN_MARGIN_AUC = 0.7
# The standard deviation of the logits that margins become.
_MARGIN_LOGIT_SPREAD = 1.2

# The default step of our features, so that margins and traces share one pass over trajectories.
_MARGIN_STEP_M = 4.0


class TraceColumns(NamedTuple):
    offset: int
    speed: int


# The traces of the two stand-ins that were fitted to a real set-up.
_FITTED_TRACES = {SENSODAT: TraceColumns(offset=0, speed=1), CPS: TraceColumns(offset=2, speed=3)}


def with_margins(examples: Examples, dataset: Dataset, rows: Ints) -> Examples:
    """Adds the targets `margin_logit` and `has_margin`, if any of these rows has a usable margin.

    Simulators measure margins differently, so only a margin's rank within its head counts.
    """
    failed = dataset.results.failed
    logit = np.full(len(examples), np.nan)
    for nearness in _nearness_measures(dataset):
        measured = rows[np.isfinite(nearness[rows])]
        for head in range(len(dataset.set_ups)):
            runs = measured[dataset.head[measured] == head]
            if len(runs) >= _MIN_MARGINS and auc(failed[runs], nearness[runs]) >= _MIN_MARGIN_AUC:
                logit[runs] = _logits_by_rank(nearness[runs], failed[runs])
    if np.isnan(logit).all():
        return examples
    return examples.with_targets(
        {
            "margin_logit": np.nan_to_num(logit).astype(np.float32),
            "has_margin": np.isfinite(logit).astype(np.float32),
        }
    )


def _nearness_measures(dataset: Dataset) -> list[Floats]:
    """How near each run came to failing, or NaN, by three measures. A later one is preferred."""
    results = dataset.results
    largest_offset_m = np.full(len(results), np.nan)
    for row, path in dataset.driven(_MARGIN_STEP_M).items():
        largest_offset_m[row] = np.fmax.reduce(np.abs(path.offset_m))
    return [largest_offset_m, -results.min_oob_distance_m, results.max_oob_share]


def _logits_by_rank(nearness: Floats, failed: Bools) -> Floats:
    """Normally distributed logits in the order of `nearness`, placed by the failure rate."""
    normal_scores = special.ndtri(stats.rankdata(nearness) / (len(nearness) + 1))
    return np.asarray(_MARGIN_LOGIT_SPREAD * (normal_scores + special.logit(failed.mean())))


def with_traces(
    examples: Examples, dataset: Dataset, rows: Ints, network: HazardNetwork, recipe: Recipe
) -> Examples:
    """Gives these rows the step target `traces`, and `trace_weights` where runs have trajectories.

    The targets are the starting network's own traces, so that a few real outcomes do not undo its
    pre-training. A run's trajectory replaces those of the fitted stand-in nearest to its set-up.
    """
    paths = {}
    if recipe.trainer.trajectory_weight and "step_m" in recipe.config.features:
        driven = dataset.driven(recipe.config.features["step_m"])
        paths = {row: driven[row] for row in rows.tolist() if row in driven}
    if not recipe.weights and not paths:
        return examples
    road_traces, starts = predicted_traces(examples, rows, network)
    if not paths:
        return replace(examples, step_targets=StepTable({"traces": road_traces}, starts))

    # A run with a trajectory gets its own copy of its road's rows, after those that runs share.
    driven_rows = np.array(list(paths))
    driven_steps = examples.on_device(ranges(starts[driven_rows], examples.counts[driven_rows]))
    traces = torch.cat([road_traces, road_traces[driven_steps]])
    starts[driven_rows] = len(road_traces) + offsets_of(examples.counts[driven_rows])[:-1]

    measured = _measured_traces(paths, dataset, starts, examples.counts, traces.shape)
    measured_traces = examples.on_device(measured)
    is_measured = measured_traces.isfinite()
    predicted_weight = 1.0 if recipe.weights else 0.0  # random weights predict nothing to keep
    columns = {
        "traces": torch.where(is_measured, measured_traces, traces),
        "trace_weights": torch.where(
            is_measured, recipe.trainer.trajectory_weight, predicted_weight
        ),
    }
    return replace(examples, step_targets=StepTable(columns, starts))


def predicted_traces(examples: Examples, rows: Ints, network: HazardNetwork) -> tuple[Tensor, Ints]:
    """[steps, traces] of these rows' roads, and each row's start there. All heads share them."""
    _, first, road = np.unique(examples.starts[rows], return_index=True, return_inverse=True)
    one_run_of_each_road = rows[first]
    offsets = offsets_of(examples.counts[one_run_of_each_road])
    starts = np.zeros(len(examples), np.int64)
    starts[rows] = offsets[road]

    # In half precision, which is good to 2 mm, they take about as much memory as the features.
    traces = examples.values.new_zeros(int(offsets[-1]), network.trace_count, dtype=torch.float16)
    for runs, batch, outputs in examples.outputs(network, one_run_of_each_road):
        steps = examples.on_device(ranges(starts[runs], examples.counts[runs]))
        traces[steps] = outputs["traces"][batch["places"] > 0].half()
    return traces, starts


def _measured_traces(
    paths: dict[int, DrivenPath], dataset: Dataset, starts: Ints, counts: Ints, shape: torch.Size
) -> Floats:
    """[steps, traces]: each path from its run's start, and NaN wherever nothing was measured."""
    fitted = list(_FITTED_TRACES)
    columns_of_head = [_FITTED_TRACES[fitted[set_up.nearest(fitted)]] for set_up in dataset.set_ups]
    traces = np.full(shape, np.nan, np.float32)
    for row, path in paths.items():
        columns = columns_of_head[dataset.head[row]]
        count = min(len(path.offset_m), counts[row])
        steps = slice(starts[row], starts[row] + count)
        traces[steps, columns.offset] = path.offset_m[:count]
        traces[steps, columns.speed] = speed_trace(path.speed_m_s[:count])
    return traces
