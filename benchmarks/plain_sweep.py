"""A sweep as the Lightning and Optuna tutorials would write it, for benchmarks/sweeps.py to measure ours against.

    python benchmarks/plain_sweep.py DATA TRIALS OVERRIDE...

It takes only the network, the features, the loss and the split from roadrank. Features are computed once, and a
DataLoader pads each batch to its longest road.
"""

import logging
import sys

import lightning
import numpy as np
import optuna
import torch
from sklearn.metrics import roc_auc_score
from torch.utils.data import DataLoader

import roadrank
from roadrank.features.base import feature_set
from roadrank.roads.geometry import trace
from roadrank.roads.splits import split
from roadrank.training.losses import loss_function
from roadrank.training.recipe import recipe_for

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
RESULTS, TRIALS, RECIPE = (
    roadrank.read(sys.argv[1]).results(),
    int(sys.argv[2]),
    recipe_for(sys.argv[3:]),
)
STEPS = feature_set(RECIPE.config.features)(trace(RESULTS.roads))
ROADS = torch.from_numpy(STEPS.values.T).split(STEPS.counts.tolist())
EXAMPLES, SPLITS = list(zip(ROADS, RESULTS.failed.tolist(), strict=True)), split(RESULTS)


class Classifier(lightning.LightningModule):
    def __init__(self, recipe, learning_rate, weight_decay):
        super().__init__()
        self.network, self.loss = recipe.network(), loss_function(recipe.config.loss)
        self.learning_rate, self.weight_decay, self.validated = learning_rate, weight_decay, []

    def forward(self, padded):
        """Our networks take a batch as one row, with a gap between roads."""
        padded = torch.nn.functional.pad(padded, (0, 0, self.network.gap_steps, 0))
        places = torch.arange(padded.shape[0] * padded.shape[1]).reshape(padded.shape[:2]) * (
            padded[:, :, 0] > 0
        )
        return self.network(padded.flatten(0, 1).T, places[:, self.network.gap_steps :])["logit"]

    def training_step(self, batch):
        loss = self.loss(self(batch[0]), batch[1])
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch):
        self.validated.append(torch.stack([batch[1], self(batch[0])]))

    def on_validation_epoch_end(self):
        self.log("validation_auc", roc_auc_score(*torch.cat(self.validated, 1)))
        self.validated.clear()

    def configure_optimizers(self):
        return torch.optim.AdamW(
            self.parameters(), self.learning_rate, weight_decay=self.weight_decay
        )


def collate(examples):
    roads, failed = zip(*examples, strict=True)
    return torch.nn.utils.rnn.pad_sequence(roads, batch_first=True), torch.tensor(
        failed, dtype=torch.float32
    )


def objective(trial):
    rate, decay = (
        trial.suggest_float("rate", 1e-4, 5e-3, log=True),
        trial.suggest_float("decay", 1e-4, 0.3, log=True),
    )
    for recipe in RECIPE.members or [RECIPE]:
        train, validation = (
            DataLoader(
                [EXAMPLES[row] for row in np.flatnonzero(rows)],
                recipe.trainer.batch_size_for(rows.sum()),
                shuffle,
                collate_fn=collate,
            )
            for rows, shuffle in ((SPLITS.train, True), (SPLITS.validation, False))
        )
        quiet = {
            "enable_progress_bar": False,
            "enable_model_summary": False,
            "enable_checkpointing": False,
        }
        trainer = lightning.Trainer(
            max_epochs=recipe.trainer.max_epochs, gradient_clip_val=1.0, logger=False, **quiet
        )
        trainer.fit(Classifier(recipe, rate, decay), train, validation)
    return trainer.callback_metrics["validation_auc"].item()


optuna.create_study(storage="sqlite:///plain.db", direction="maximize").optimize(objective, TRIALS)
