"""Results as features on the training device, and batches of them for Lightning."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Sampler

from roadrank.arrays import Floats, Ints, offsets_of, ranges
from roadrank.errors import UserError
from roadrank.features.base import FeatureSet, feature_set, layout
from roadrank.networks.base import Network, Outputs, run
from roadrank.results import trajectories
from roadrank.results.conditions import heads_of
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import Roads, lengths_m, trace
from roadrank.roads.splits import Splits, split

_PADDED_STEPS = 200_000  # in one batch

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Examples:
    """Features and targets. They stay on their device, where each batch is gathered."""

    values: Tensor  # [channels, steps]
    counts: Ints
    per_road: dict[str, Tensor] = field(default_factory=dict)  # each [roads]
    per_step: dict[str, Tensor] = field(default_factory=dict)  # each [steps, ...]

    @classmethod
    def of(cls, roads: Roads, features: FeatureSet, device: torch.device) -> "Examples":
        blocks = [features(trace(block)) for block in roads.blocks()]
        values = np.concatenate([block.values for block in blocks], axis=1, dtype=np.float32)
        if len(values) != features.channels or not np.isfinite(values).all():
            raise UserError(
                f"{type(features).__name__} must give {features.channels} channels of finite values"
            )
        by_step = torch.from_numpy(np.ascontiguousarray(values.T)).to(
            device
        )  # which makes a batch quick to gather
        return cls(by_step.T, np.concatenate([block.counts for block in blocks]))

    def step_rows(self, rows: Ints) -> Tensor:
        return self._tensor(ranges(self._starts[rows], self.counts[rows]))

    @cached_property
    def _starts(self) -> Ints:
        return offsets_of(self.counts)

    def batch(self, rows: Ints, gap_steps: int) -> Batch:
        """`steps` and `places` for the network; per-step targets come as [roads, steps, ...], padded with zeros."""
        places, table, size = layout(self.counts[rows], gap_steps)
        # oneDNN compiles a convolution for each new size, which takes longer than running it. So few sizes occur.
        size += -size % 2 ** max(size.bit_length() - 5, 0)
        source, target = self.step_rows(rows), self._tensor(places)
        steps = self.values.new_zeros(size, len(self.values)).index_copy_(
            0, target, self.values.T.index_select(0, source)
        )
        batch = {"steps": steps.T, "places": self._tensor(table)}
        batch |= {name: values[self._tensor(rows)] for name, values in self.per_road.items()}
        filled = self._tensor(np.flatnonzero(table))
        for name, values in self.per_step.items():
            padded = values.new_zeros(table.size, *values.shape[1:]).index_copy_(
                0, filled, values.index_select(0, source)
            )
            batch[name] = padded.unflatten(0, table.shape)
        return batch

    def groups(self, rows: Ints, size: int) -> list[Ints]:
        """The rows of each batch. Very long roads get smaller ones, so as not to pad a whole batch to their length."""
        long = self.counts[rows] * size > _PADDED_STEPS
        parts = [
            (rows[~long], size),
            (rows[long], max(_PADDED_STEPS // self.counts[rows].max(initial=1), 1)),
        ]
        return [
            group
            for part, most in parts
            if len(part)
            for group in np.array_split(part, -(-len(part) // most))
        ]

    @torch.no_grad()
    def outputs(self, network: Network, rows: Ints) -> Iterator[tuple[Ints, Batch, Outputs]]:
        """For some of the rows at a time."""
        network.eval()
        for group in self.groups(rows, 128):
            batch = self.batch(group, network.gap_steps)
            yield group, batch, run(network, batch["steps"], batch["places"], batch.get("driver"))

    def _tensor(self, indices: Ints) -> Tensor:
        return torch.from_numpy(indices).to(self.values.device)


class Dataset:
    """Results, their splits and drivers, and their features under each feature set that has been asked for."""

    def __init__(self, results: TestSet, split_by: str) -> None:
        self.results, self.split_by = results, split_by
        self.splits: Splits = split(results, split_by)
        self.set_ups, self.head = heads_of(results)
        self._driven: dict[float, dict[int, Floats]] = {}
        self._examples: dict[tuple[str, torch.device], Examples] = {}

    @classmethod
    def for_training(cls, results: TestSet, split_by: str) -> "Dataset":
        dataset = cls(results, split_by)
        for name in ("train", "validation"):
            failed = dataset.results.failed[getattr(dataset.splits, name)]
            if failed.all() or not failed.any():
                advice = (
                    "add results"
                    if split_by == "geometry"
                    else f"add values of {split_by} or split by geometry"
                )
                raise UserError(
                    f"of {len(results):,} results, the {name} split by {split_by} gets {failed.sum()} "
                    f"failures and {(~failed).sum()} passes; training needs both, so {advice}"
                )
        return dataset

    def driven(self, features: Mapping[str, Any]) -> dict[int, Floats]:
        """For each row that has a trajectory, the car's offset and speed in the middle of each step."""
        step_m, results = features.get("step_m", 4.0), self.results
        if step_m not in self._driven:
            length_m = lengths_m(results.roads)
            self._driven[step_m] = {
                row: trajectories.along(
                    results.roads[row], own, np.arange(step_m / 2, length_m[row] + step_m, step_m)
                )
                for row, own in enumerate(results.trajectory)
                if own
            }
        return self._driven[step_m]

    def examples(self, features: Mapping[str, Any], device: torch.device) -> Examples:
        key = (json.dumps(features, sort_keys=True), device)
        if key not in self._examples:
            self._examples[key] = Examples.of(self.results.roads, feature_set(features), device)
            targets = {"failed": self.results.failed.astype(np.float32), "driver": self.head}
            self._examples[key].per_road.update(
                {name: torch.from_numpy(v).to(device) for name, v in targets.items()}
            )
        return self._examples[key]


class EpochSampler(Sampler[Ints]):
    """An epoch's batches follow from the seed and its number alone, so that a resumed run repeats an unbroken one."""

    def __init__(self, examples: Examples, rows: Ints, batch_size: int, seed: int) -> None:
        self._examples, self._rows, self._batch_size, self._seed, self._epoch = (
            examples,
            rows,
            batch_size,
            seed,
            0,
        )

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._examples.groups(self._rows, self._batch_size))

    def __iter__(self) -> Iterator[Ints]:
        rng = np.random.default_rng([self._seed, self._epoch])
        groups = self._examples.groups(rng.permutation(self._rows), self._batch_size)
        yield from (groups[number] for number in rng.permutation(len(groups)))


@dataclass(eq=False)
class RoadDataModule(lightning.LightningDataModule):
    examples: Examples
    rows: Ints
    validation: Ints
    batch_size: int
    gap_steps: int
    seed: int

    def __post_init__(self) -> None:
        super().__init__()

    def __getitem__(self, rows: Ints) -> Batch:
        return self.examples.batch(rows, self.gap_steps)

    def train_dataloader(self) -> DataLoader[Any]:
        return self._loader(
            self, EpochSampler(self.examples, self.rows, self.batch_size, self.seed)
        )

    def val_dataloader(self) -> DataLoader[Any] | list[Any]:
        outcomes_only = replace(self.examples, per_step={})
        batches = [
            outcomes_only.batch(group, self.gap_steps)
            for group in self.examples.groups(self.validation, 256)
        ]
        return self._loader(batches) if batches else []

    @staticmethod
    def _loader(batches: Any, sampler: EpochSampler | None = None) -> DataLoader[Any]:
        # With a generator of its own, it draws nothing from the one that dropout uses.
        return DataLoader(
            batches, None, sampler=sampler, collate_fn=dict, generator=torch.Generator()
        )
