"""Results as tensors on the training device: features for each road, targets for each run."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from roadrank.arrays import Bools, Floats, Ints, offsets_of, ranges
from roadrank.errors import UserError
from roadrank.features.base import FeatureSet, feature_set, layout
from roadrank.networks.base import Network, Outputs, run
from roadrank.results import trajectories
from roadrank.results.heads import heads_of
from roadrank.results.target import MARGIN, target_of
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import Roads, trace
from roadrank.roads.spilling import spilled
from roadrank.roads.splits import Splits, split
from roadrank.system import memory
from roadrank.system.places import home
from roadrank.text.escaping import counted

# Both bound memory, and were set by judgement. With our features, 200,000 steps are 64 roads of
# 12 km, so ordinary roads never reach the limit.
_MAX_PADDED_STEPS_PER_BATCH = 200_000
_PREDICTION_BATCH_SIZE = 128
# In a list of steps' rows, the mark of a gap or of padding.
_NO_STEP = -1

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class StepTable:
    """Targets for each step of each example. Examples with equal targets can share their rows."""

    columns: dict[str, Tensor]  # each [steps, columns]
    starts: Ints  # [examples]: the row of each example's first step


class BatchOutputs(NamedTuple):
    """What a network makes of one batch."""

    rows: Ints
    batch: Batch
    outputs: Outputs


@dataclass(frozen=True)
class Examples:
    """One example for each run. The runs of a road share one copy of its features.

    The tensors stay on their device, where each batch is gathered.
    """

    values: Tensor  # [channels, steps]: the features of the distinct roads, back to back
    starts: Ints  # [examples]: where each example's road starts in `values`
    counts: Ints  # [examples]: how many steps it has
    targets: dict[str, Tensor] = field(default_factory=dict)  # each [examples]
    step_targets: StepTable | None = None

    @classmethod
    def of(cls, roads: Roads, features: FeatureSet, device: torch.device) -> "Examples":
        """One example for each road, without targets."""
        table = bytearray()  # it grows in place, where joining the blocks would hold them twice
        block_counts = []
        for block in roads.blocks():
            steps = features(trace(block))
            # A step's channels lie side by side in memory, which makes a batch quick to gather.
            by_step = np.ascontiguousarray(steps.values.T, np.float32)
            if by_step.shape[1] != features.channels or not np.isfinite(by_step).all():
                name = type(features).__name__
                raise UserError(f"{name} must give {features.channels} channels of finite values")
            table += by_step.tobytes()
            block_counts.append(steps.counts)
        counts = np.concatenate(block_counts)
        values = np.frombuffer(table, np.float32).reshape(-1, features.channels)
        return cls(torch.from_numpy(values).to(device).T, offsets_of(counts)[:-1], counts)

    def __len__(self) -> int:
        return len(self.counts)

    def with_targets(self, targets: Mapping[str, np.ndarray]) -> "Examples":
        tensors = {name: self.on_device(values) for name, values in targets.items()}
        return replace(self, targets=self.targets | tensors)

    def on_device(self, values: np.ndarray) -> Tensor:
        # A blocking copy would wait for all the work that a GPU has queued.
        return torch.from_numpy(values).to(self.values.device, non_blocking=True)

    def step_rows(self, rows: Ints) -> Tensor:
        """Where the steps of these examples lie in `values`."""
        return self.on_device(ranges(self.starts[rows], self.counts[rows]))

    def batch(self, rows: Ints, gap_steps: int) -> Batch:
        """The network's inputs `steps` and `places`, and the targets.

        Step targets come as [examples, steps, columns], padded with zeros.
        """
        counts = self.counts[rows]
        placed = layout(counts, gap_steps)
        source = np.full(_rounded_up(placed.row_size), _NO_STEP)
        source[placed.step_places] = ranges(self.starts[rows], counts)
        steps = _gathered(self.values.T, self.on_device(source))
        batch = {"steps": steps.T, "places": self.on_device(placed.road_places)}

        example_rows = self.on_device(rows)
        for name, values in self.targets.items():
            batch[name] = values.index_select(0, example_rows)

        if self.step_targets is not None:
            step = np.arange(counts.max())
            table_rows = self.step_targets.starts[rows, None] + step
            padded = self.on_device(np.where(step < counts[:, None], table_rows, _NO_STEP))
            for name, values in self.step_targets.columns.items():
                batch[name] = _gathered(values, padded)
        return batch

    def groups(self, rows: Ints, batch_size: int) -> list[Ints]:
        """The rows of each batch.

        Very long roads get smaller batches of their own, since a batch is padded to its longest.
        """
        counts = self.counts[rows]
        is_long = counts * batch_size > _MAX_PADDED_STEPS_PER_BATCH
        long_batch_size = max(_MAX_PADDED_STEPS_PER_BATCH // counts.max(initial=1), 1)
        return _split(rows[~is_long], batch_size) + _split(rows[is_long], long_batch_size)

    @torch.no_grad()
    def outputs(self, network: Network, rows: Ints) -> Iterator[BatchOutputs]:
        """Runs the network on these rows, a batch at a time."""
        network.eval()
        for group in self.groups(rows, _PREDICTION_BATCH_SIZE):
            batch = self.batch(group, network.gap_steps)
            yield BatchOutputs(group, batch, run_batch(network, batch))


def run_batch(network: Network, batch: Batch) -> Outputs:
    return run(network, batch["steps"], batch["places"], batch.get("head"))


def _split(rows: Ints, max_size: int) -> list[Ints]:
    if not len(rows):
        return []
    return np.array_split(rows, math.ceil(len(rows) / max_size))


def _gathered(table: Tensor, rows: Tensor) -> Tensor:
    """[*rows' shape, columns]: these rows of the table, with zeros for `_NO_STEP`."""
    values = functional.embedding(rows.clamp(min=0), table)
    return values.masked_fill_((rows == _NO_STEP)[..., None], 0)


def _rounded_up(size: int) -> int:
    """To five significant bits, which adds at most 6%.

    oneDNN compiles a convolution for each new size. Unrounded, that took half of a small
    network's training time.
    """
    unit: int = 2 ** max(size.bit_length() - 5, 0)
    return math.ceil(size / unit) * unit


class DrivenPath(NamedTuple):
    """How the car drove in the middle of each step of a road. NaN where it never came."""

    offset_m: Floats
    speed_m_s: Floats


class Dataset:
    """Results with their target, splits and heads. It caches what fits derive from them."""

    def __init__(self, results: TestSet, split_by: str) -> None:
        self.results = results
        self.target = target_of(results)
        self.split_by = split_by
        self.splits: Splits = split(results, split_by)
        # The set-up of each head, and the head of each result.
        self.set_ups, self.head = heads_of(results)
        self._driven: dict[float, dict[int, DrivenPath]] = {}
        self._examples: dict[tuple[str, torch.device], Examples] = {}

    @classmethod
    def for_training(cls, results: TestSet, split_by: str) -> "Dataset":
        """Refuses results whose train or validation split has nothing to put in order."""
        roads = spilled(results.distinct_roads, home())
        if roads is not results.distinct_roads:
            results = replace(results, distinct_roads=roads)
        dataset = cls(results, split_by)
        advice = "Add results on more roads"
        if split_by != "geometry":
            advice = f"Add results with other values of {split_by}, or leave out data.split_by"
        splits = {"train": dataset.splits.train, "validation": dataset.splits.validation}
        for name, in_split in splits.items():
            lack = dataset._lack_in(in_split)
            if lack:
                raise UserError(
                    f"of {counted(len(results), 'result')}, split by {split_by}, "
                    f"the {name} split gets {lack}. {advice}"
                )
        return dataset

    def _lack_in(self, rows: Bools) -> str:
        """What these results lack for training, in words. It is empty if they lack nothing."""
        values = self.target.values[rows]
        distinct_count = len(np.unique(values[np.isfinite(values)]))
        if distinct_count > 1:
            return ""
        if self.target.kind == MARGIN:
            return f"{counted(distinct_count, 'distinct margin')}; training needs at least 2"
        failures = int(self.results.failed[rows].sum())
        return (
            f"{failures} failing and {len(values) - failures} passing; "
            "training needs both, or else a margin for most runs"
        )

    def driven(self, step_m: float) -> dict[int, DrivenPath]:
        """The path of each run that has a trajectory, by the run's row."""
        if step_m not in self._driven:
            self._driven[step_m] = _driven_paths(self.results, step_m)
        return self._driven[step_m]

    def examples(self, features: Mapping[str, Any], device: torch.device) -> Examples:
        """An example for each result, with its `head` and the value of its `target`."""
        key = (json.dumps(features, sort_keys=True), device)
        if key not in self._examples:
            roads = Examples.of(self.results.distinct_roads, feature_set(features), device)
            road_index = self.results.road_index
            runs = Examples(roads.values, roads.starts[road_index], roads.counts[road_index])
            targets = {"target": self.target.values.astype(np.float32), "head": self.head}
            self._examples[key] = runs.with_targets(targets)
            memory.return_freed()  # what reading and splitting left behind, before the fit's peak
        return self._examples[key]

    def forget_examples(self) -> None:
        """Frees their memory, which for 300,000 roads is over 500 MB."""
        self._examples.clear()


def _driven_paths(results: TestSet, step_m: float) -> dict[int, DrivenPath]:
    paths = {}
    for row, trajectory in enumerate(results.trajectory):
        if trajectory:
            road = results.distinct_roads[results.road_index[row]]
            step_middles_m = np.arange(step_m / 2, results.length_m[row] + step_m, step_m)
            offset_m, speed_m_s = trajectories.along(road, trajectory, step_middles_m).T
            paths[row] = DrivenPath(offset_m, speed_m_s)
    return paths
