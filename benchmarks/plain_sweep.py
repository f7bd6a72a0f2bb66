"""A sweep as the Lightning and Optuna tutorials would write it, for sweeps.py to time ours against.

    python benchmarks/plain_sweep.py DATA TRIALS OVERRIDE...

It takes only the network, the features, the loss and the split from roadrank. Features are computed
once, and a DataLoader pads each batch to its longest road.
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
RESULTS = roadrank.read(sys.argv[1]).results()
TRIALS = int(sys.argv[2])
RECIPE = recipe_for(sys.argv[3:])
STEPS = feature_set(RECIPE.config.features)(trace(RESULTS.roads))
ROADS = torch.from_numpy(STEPS.values.T).split(STEPS.counts.tolist())
EXAMPLES = list(zip(ROADS, RESULTS.failed.tolist(), strict=True))
SPLITS = split(RESULTS)


class Classifier(lightning.LightningModule):
    def __init__(self, recipe, learning_rate, weight_decay):
        super().__init__()
        self.network = recipe.network()
        self.loss = loss_function(recipe.config.loss)
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.validated = []

    def forward(self, padded):
        """Our networks take a batch as one row, with a gap between roads."""
        padded = torch.nn.functional.pad(padded, (0, 0, self.network.gap_steps, 0))
        road_count, step_count, _ = padded.shape
        is_step = padded[:, :, 0] > 0
        places = torch.arange(road_count * step_count).reshape(road_count, step_count) * is_step
        return self.network(padded.flatten(0, 1).T, places[:, self.network.gap_steps :])["logit"]

    def training_step(self, batch):
        roads, failed = batch
        loss = self.loss(self(roads), failed)
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch):
        roads, failed = batch
        self.validated.append(torch.stack([failed, self(roads)]))

    def on_validation_epoch_end(self):
        self.log("validation_auc", roc_auc_score(*torch.cat(self.validated, 1)))
        self.validated.clear()

    def configure_optimizers(self):
        return torch.optim.AdamW(
            self.parameters(), self.learning_rate, weight_decay=self.weight_decay
        )


def collate(examples):
    roads, failed = zip(*examples, strict=True)
    padded = torch.nn.utils.rnn.pad_sequence(roads, batch_first=True)
    return padded, torch.tensor(failed, dtype=torch.float32)


def loader(recipe, in_split, shuffle):
    examples = [EXAMPLES[row] for row in np.flatnonzero(in_split)]
    batch_size = recipe.trainer.batch_size_for(len(examples))
    return DataLoader(examples, batch_size, shuffle, collate_fn=collate)


def objective(trial):
    rate = trial.suggest_float("rate", 1e-4, 5e-3, log=True)
    decay = trial.suggest_float("decay", 1e-4, 0.3, log=True)
    for recipe in RECIPE.members or [RECIPE]:
        trainer = lightning.Trainer(
            max_epochs=recipe.trainer.max_epochs,
            gradient_clip_val=1.0,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            enable_checkpointing=False,
        )
        train = loader(recipe, SPLITS.train, shuffle=True)
        validation = loader(recipe, SPLITS.validation, shuffle=False)
        trainer.fit(Classifier(recipe, rate, decay), train, validation)
    return trainer.callback_metrics["validation_auc"].item()


optuna.create_study(storage="sqlite:///plain.db", direction="maximize").optimize(objective, TRIALS)
