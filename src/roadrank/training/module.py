"""The Lightning module: the losses, the optimiser and the learning rate's schedule."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import lightning
import torch
from torch import Tensor
from torch.nn import functional

from roadrank.config.schema import TrainerConfig
from roadrank.errors import UserError
from roadrank.networks.base import Network, Outputs
from roadrank.results.target import MARGIN, OUTCOME, TargetKind, order_score
from roadrank.training.data import Batch, run_batch
from roadrank.training.losses import CrossEntropy, Loss, nearness_loss

# The weight of the traces' loss beside the outcomes', and the error in metres from which it grows
# only linearly. Both were set by judgement, and no benchmark has tuned them.
_TRACE_WEIGHT = 5.0
_TRACE_OUTLIER_M = 0.5

# More than any run has epochs, so that two seeds never share an epoch's dropout.
_SEED_STRIDE = 100_003

# `one_cycle` starts at a 25th of the rate, as torch's OneCycleLR does by default. The share of
# the steps that it takes to warm up was set by judgement.
_WARM_UP_START = 0.04
_WARM_UP_SHARE = 0.15


class Diverged(UserError):
    """The loss or the scores are no longer finite."""


class ValidatedBatch(NamedTuple):
    logit: Tensor
    target: Tensor
    head: Tensor


class RiskModule(lightning.LightningModule):
    """Learns the target, and also margins and traces where a batch holds them."""

    def __init__(
        self,
        network: Network,
        loss: Loss,
        settings: TrainerConfig,
        seed: int,
        target_kind: TargetKind = OUTCOME,
    ) -> None:
        super().__init__()
        self.network = network
        self.loss = loss
        self.settings = settings
        self.seed = seed
        self.target_kind = target_kind
        self._epoch_losses: list[Tensor] = []
        self._validated: list[ValidatedBatch] = []

    def forward(self, batch: Batch) -> Outputs:
        return run_batch(self.network, batch)

    def outcome_loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        logit = outputs["logit"].float()
        if self.target_kind == MARGIN:
            return nearness_loss(logit, batch["target"])
        loss = self.loss(logit, batch["target"])
        if "margin_logit" in batch:
            errors = functional.smooth_l1_loss(logit, batch["margin_logit"], reduction="none")
            loss = loss + self.settings.margin_weight * (errors * batch["has_margin"]).mean()
        return loss

    def trace_loss(self, traces: Tensor, batch: Batch) -> Tensor:
        """The mean over the roads' steps. Padding is 0 in both the traces and their targets."""
        errors = functional.smooth_l1_loss(
            traces.float(), batch["traces"].float(), reduction="none", beta=_TRACE_OUTLIER_M
        )
        if "trace_weights" in batch:
            errors = errors * batch["trace_weights"]
        traces_per_step = traces.shape[-1]
        return errors.sum() / (batch["places"].count_nonzero() * traces_per_step)

    def on_train_epoch_start(self) -> None:
        self._epoch_losses.clear()
        # Dropout follows from the seed and the epoch, so a resumed run repeats an unbroken one.
        torch.manual_seed(self.seed * _SEED_STRIDE + self.current_epoch)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        outputs = self(batch)
        loss = self.outcome_loss(outputs, batch)
        if "traces" in batch:
            loss = loss + _TRACE_WEIGHT * self.trace_loss(outputs["traces"], batch)
        self._epoch_losses.append(loss.detach())
        # Logged once an epoch, because logging takes a tenth of a small network's step.
        if batch_idx + 1 == self.trainer.num_training_batches:
            mean_loss = torch.stack(self._epoch_losses).mean()
            self.log("train_loss", mean_loss, on_step=False, on_epoch=True, batch_size=1)
        return loss

    def on_train_epoch_end(self) -> None:
        if not math.isfinite(self.trainer.callback_metrics.get("train_loss", 0)):
            raise Diverged(
                f"training diverged in epoch {self.current_epoch + 1}; lower trainer.learning_rate"
            )

    def validation_step(self, batch: Batch) -> None:
        logit = self(batch)["logit"].float()
        self._validated.append(ValidatedBatch(logit, batch["target"], batch["head"]))

    def on_validation_epoch_end(self) -> None:
        logit = torch.cat([batch.logit for batch in self._validated]).cpu()
        target = torch.cat([batch.target for batch in self._validated]).cpu()
        head = torch.cat([batch.head for batch in self._validated]).cpu().numpy()
        self._validated.clear()
        loss = nearness_loss if self.target_kind == MARGIN else CrossEntropy()
        self.log("validation_loss", loss(logit, target))
        score = order_score(self.target_kind, target.numpy(), logit.numpy(), head)
        self.log(f"validation_{self.target_kind.metric_key}", score)

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(
            self.parameters(),
            lr=self.settings.learning_rate,
            weight_decay=self.settings.weight_decay,
            fused=self.trainer.scaler is None,  # scaled gradients could not be clipped if fused
        )
        rate_factor = _SCHEDULES[self.settings.schedule]
        total_steps = max(self.trainer.estimated_stepping_batches, 1)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: rate_factor(min(step / total_steps, 1))
        )
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def configure_gradient_clipping(
        self,
        optimizer: Any,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Lightning's own clipping refuses a fused optimiser under any mixed precision."""
        if not gradient_clip_val:
            return
        weights = optimizer.param_groups[0]["params"]
        if gradient_clip_algorithm == "value":
            torch.nn.utils.clip_grad_value_(weights, gradient_clip_val, foreach=True)
        else:
            torch.nn.utils.clip_grad_norm_(weights, gradient_clip_val, foreach=True)


def _cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def _one_cycle(progress: float) -> float:
    warm_up = min(_WARM_UP_START + progress / _WARM_UP_SHARE, 1)
    return warm_up * _cosine(progress)


# From the share of the steps that is done to the share of `trainer.learning_rate` to use.
_SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 1.0,
    "cosine": _cosine,
    "one_cycle": _one_cycle,
}
