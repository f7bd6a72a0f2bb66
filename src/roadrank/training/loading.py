"""The Lightning data module, which hands out batches of examples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import lightning
import numpy as np
import torch
from torch.utils.data import DataLoader, Sampler

from roadrank.arrays import Ints
from roadrank.training.data import Batch, Examples

# Set by judgement: validation keeps no gradients, so its batches can be larger than training's.
_VALIDATION_BATCH_SIZE = 256


class EpochSampler(Sampler[Ints]):
    """Yields the rows of each batch.

    They follow from the seed and the epoch alone, so that a resumed run repeats an unbroken one.
    """

    def __init__(self, data: "RoadDataModule") -> None:
        self._data = data
        self._epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._groups(self._data.train_rows))

    def __iter__(self) -> Iterator[Ints]:
        rng = np.random.default_rng([self._data.seed, self._epoch])
        groups = self._groups(rng.permutation(self._data.train_rows))
        for number in rng.permutation(len(groups)):
            yield groups[number]

    def _groups(self, rows: Ints) -> list[Ints]:
        return self._data.examples.groups(rows, self._data.batch_size)


class _ValidationBatches:
    """Each is gathered when it is asked for. Kept, those of a large set would take 100 MB."""

    def __init__(self, data: "RoadDataModule") -> None:
        self._data = data
        self._groups = data.examples.groups(data.validation_rows, _VALIDATION_BATCH_SIZE)

    def __len__(self) -> int:
        return len(self._groups)

    def __getitem__(self, number: int) -> Batch:
        examples = replace(self._data.examples, step_targets=None)
        return examples.batch(self._groups[number], self._data.gap_steps)


@dataclass(eq=False)
class RoadDataModule(lightning.LightningDataModule):
    examples: Examples
    train_rows: Ints
    validation_rows: Ints
    batch_size: int
    gap_steps: int
    seed: int

    def __post_init__(self) -> None:
        super().__init__()

    def close(self) -> None:
        """Lets go of the tensors. The Trainer holds this module until a rare garbage collection."""
        del self.examples

    def __getitem__(self, rows: Ints) -> Batch:
        """The module is its own torch data set, which the sampler asks for whole batches."""
        return self.examples.batch(rows, self.gap_steps)

    def transfer_batch_to_device(self, batch: Batch, device: Any, dataloader_idx: int) -> Batch:
        """Batches are gathered on the device, so there is nothing to move."""
        return batch

    def train_dataloader(self) -> DataLoader[Any]:
        return _loader(self, EpochSampler(self))

    def val_dataloader(self) -> DataLoader[Any] | list[Any]:
        if not len(self.validation_rows):
            return []
        return _loader(_ValidationBatches(self))


def _loader(batches: Any, sampler: EpochSampler | None = None) -> DataLoader[Any]:
    # With its own generator, the loader draws nothing from the one that dropout uses.
    return DataLoader(
        batches, batch_size=None, sampler=sampler, collate_fn=dict, generator=torch.Generator()
    )
