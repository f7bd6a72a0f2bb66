"""The Lightning module: one optimisation of one network."""

import math
from collections.abc import Callable
from typing import Any

import lightning
import torch
from torch import Tensor
from torch.nn import functional

from roadrank.config.schema import TrainerConfig
from roadrank.errors import UserError
from roadrank.evaluation.metrics import auc, log_loss
from roadrank.networks.base import Network, Outputs, run
from roadrank.training.data import Batch
from roadrank.training.losses import Loss

_TRACE_WEIGHT = 5.0


class Diverged(UserError):
    pass


class RiskModule(lightning.LightningModule):
    """Learns outcomes, and margins and traces where a batch holds them."""

    def __init__(self, network: Network, loss: Loss, settings: TrainerConfig, seed: int) -> None:
        super().__init__()
        self.network, self.loss, self.settings, self.seed = network, loss, settings, seed
        self._losses: list[Tensor] = []
        self._validated: list[Tensor] = []

    def forward(self, batch: Batch) -> Outputs:
        return run(self.network, batch["steps"], batch["places"], batch.get("driver"))

    def outcome_loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        logit = outputs["logit"].float()
        loss = self.loss(logit, batch["failed"])
        if "margin_logit" in batch:
            missed = functional.smooth_l1_loss(logit, batch["margin_logit"], reduction="none")
            loss = loss + self.settings.margin_weight * (missed * batch["has_margin"]).mean()
        return loss

    def trace_loss(self, traces: Tensor, batch: Batch) -> Tensor:
        """The mean over the roads' steps. Padding is 0 on both sides."""
        missed = functional.smooth_l1_loss(traces, batch["traces"], reduction="none", beta=0.5)
        missed = (missed * batch["trace_weights"] if "trace_weights" in batch else missed).sum()
        return missed / (batch["places"].count_nonzero() * traces.shape[2])

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        outputs = self(batch)
        loss = self.outcome_loss(outputs, batch)
        if "traces" in batch:
            loss = loss + _TRACE_WEIGHT * self.trace_loss(outputs["traces"], batch)
        self._losses.append(loss.detach())
        if (
            batch_idx + 1 == self.trainer.num_training_batches
        ):  # logging each step takes a tenth of a small one's time
            self.log(
                "train_loss",
                torch.stack(self._losses).mean(),
                on_step=False,
                on_epoch=True,
                batch_size=1,
            )
        return loss

    def validation_step(self, batch: Batch) -> None:
        self._validated.append(
            torch.stack([self(batch)["logit"].float(), batch["failed"], batch["driver"].float()])
        )

    def on_validation_epoch_end(self) -> None:
        logit, failed, driver = torch.cat(self._validated, 1).cpu().numpy()
        self._validated.clear()
        self.log_dict(
            {
                "validation_loss": log_loss(failed > 0, logit),
                "validation_auc": auc(failed > 0, logit, driver),
            }
        )

    def on_train_epoch_start(self) -> None:
        self._losses.clear()
        torch.manual_seed(
            self.seed * 100_003 + self.current_epoch
        )  # for dropout, so that a resumed run repeats

    def on_train_epoch_end(self) -> None:
        if not math.isfinite(self.trainer.callback_metrics.get("train_loss", 0)):
            raise Diverged(
                f"training diverged in epoch {self.current_epoch + 1}; lower trainer.learning_rate"
            )

    def configure_optimizers(self) -> Any:
        rate, decay, fused = (
            self.settings.learning_rate,
            self.settings.weight_decay,
            self.trainer.scaler is None,
        )
        optimizer = torch.optim.AdamW(self.parameters(), rate, weight_decay=decay, fused=fused)
        shape, steps = (
            _SCHEDULES[self.settings.schedule],
            max(self.trainer.estimated_stepping_batches, 1),
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: shape(min(step / steps, 1))
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(
        self,
        optimizer: Any,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Lightning's own refuses a fused optimizer under mixed precision, even where no loss is scaled."""
        clip = (
            torch.nn.utils.clip_grad_value_
            if gradient_clip_algorithm == "value"
            else torch.nn.utils.clip_grad_norm_
        )
        if gradient_clip_val:
            clip(optimizer.param_groups[0]["params"], gradient_clip_val, foreach=True)


def _cosine(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2


_SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "cosine": _cosine,
    "one_cycle": lambda done: min(0.04 + done / 0.15, 1) * _cosine(done),
}
