"""Results as features on the training device, and batches of them for Lightning."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor

from roadrank.arrays import Ints, offsets_of, ranges
from roadrank.errors import UserError
from roadrank.features.base import FeatureSet, feature_set, layout
from roadrank.roads.files import read_tests
from roadrank.roads.geometry import Roads, trace
from roadrank.roads.splits import Splits, split
from roadrank.roads.testset import TestSet
from roadrank.simulation.results import simulate
from roadrank.training.config import Config, DataSettings, settings

_PADDED_STEPS = 200_000  # in one batch, so that one very long road does not pad a whole batch to its length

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
            raise UserError(f"{type(features).__name__} must give {features.channels} channels of finite values")
        return cls(torch.from_numpy(values).to(device), np.concatenate([block.counts for block in blocks]))

    def step_rows(self, rows: Ints) -> Tensor:
        return self._tensor(ranges(offsets_of(self.counts)[rows], self.counts[rows]))

    def batch(self, rows: Ints, gap_steps: int) -> Batch:
        """`steps` and `places` for the network; per-step targets come as [roads, steps, ...]."""
        places, table, size = layout(self.counts[rows], gap_steps)
        source, target = self.step_rows(rows), self._tensor(places)
        steps = self.values.new_zeros(len(self.values), size).index_copy_(
            1, target, self.values.index_select(1, source)
        )
        batch = {"steps": steps, "places": self._tensor(table)}
        batch |= {name: values[self._tensor(rows)] for name, values in self.per_road.items()}
        if self.per_step:
            origin = source.new_zeros(size).index_copy_(0, target, source)[batch["places"]]
            batch |= {name: values[origin] for name, values in self.per_step.items()}
        return batch

    def batches(self, rows: Ints, size: int, gap_steps: int) -> Iterator[Batch]:
        for group in np.array_split(rows, -(-len(rows) // size)):
            parts = min(len(group), -(-len(group) * int(self.counts[group].max()) // _PADDED_STEPS))
            yield from (self.batch(part, gap_steps) for part in np.array_split(group, parts))

    def _tensor(self, indices: Ints) -> Tensor:
        return torch.from_numpy(indices).to(self.values.device)


class Dataset:
    """Results, their splits, and their features under each feature set that has been asked for."""

    def __init__(self, results: TestSet, split_by: str) -> None:
        self.results, self.split_by = results, split_by
        self.splits: Splits = split(results, split_by)
        self._examples: dict[tuple[str, torch.device], Examples] = {}

    @classmethod
    def load(cls, config: Config) -> "Dataset":
        data = settings(DataSettings, config, "data")
        if data.path is None:
            tests = simulate(data.simulated_tests, config["seed"])
        else:
            tests = read_tests(map(str, data.path if isinstance(data.path, list) else [data.path]))
        dataset = cls(tests.where(data.where).results(), data.split_by)
        for name in ("train", "validation"):
            failed = dataset.results.failed[getattr(dataset.splits, name)]
            if failed.all() or not failed.any():
                raise UserError(
                    f"of {len(dataset.results):,} results, the {name} split by {data.split_by} gets {failed.sum()} "
                    f"failures and {(~failed).sum()} passes; training needs both, so add results"
                )
        return dataset

    def examples(self, features: Mapping[str, Any], device: torch.device) -> Examples:
        key = (json.dumps(features, sort_keys=True), device)
        if key not in self._examples:
            self._examples[key] = Examples.of(self.results.roads, feature_set(features), device)
            self._examples[key].per_road["failed"] = torch.from_numpy(self.results.failed).float().to(device)
        return self._examples[key]


class RoadDataModule(lightning.LightningDataModule):
    """Each epoch's order follows from the seed and its number alone, so that a resumed run repeats an unbroken one."""

    def __init__(self, examples: Examples, rows: Ints, batch_size: int, gap_steps: int, seed: int) -> None:
        super().__init__()
        self.examples, self.rows = examples, rows
        self._batch_size, self._gap_steps, self._seed = batch_size, gap_steps, seed
        self.batches_per_epoch = -(-len(rows) // batch_size)
        self._resumed_at = 0  # Lightning asks for a resumed run's first batches before it has counted the last epoch

    def state_dict(self) -> dict[str, Any]:
        assert self.trainer is not None
        return {"finished_epochs": self.trainer.current_epoch + 1}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._resumed_at = state_dict["finished_epochs"]

    def train_dataloader(self) -> Iterable[Batch]:
        return self  # not a generator, which would lose a batch each time that Lightning looks ahead and starts over

    def __iter__(self) -> Iterator[Batch]:
        assert self.trainer is not None
        rng = np.random.default_rng([self._seed, max(self.trainer.current_epoch, self._resumed_at)])
        torch.manual_seed(rng.integers(2**31))  # for dropout
        return self.examples.batches(rng.permutation(self.rows), self._batch_size, self._gap_steps)
