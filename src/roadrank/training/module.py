"""The Lightning module: one optimisation of one network."""

import math
from collections.abc import Callable
from typing import Any

import lightning
import torch
from torch import Tensor
from torch.nn import functional

from roadrank.errors import UserError
from roadrank.networks.base import Network, Outputs
from roadrank.training.config import TrainerSettings
from roadrank.training.data import Batch
from roadrank.training.losses import Loss

_TRACE_WEIGHT = 5.0


class Diverged(UserError):
    pass


class RiskModule(lightning.LightningModule):
    """Learns whichever targets a batch holds: outcomes, survival step by step, and the stand-in drivers' traces."""

    def __init__(self, network: Network, loss: Loss, settings: TrainerSettings, total_steps: int) -> None:
        super().__init__()
        self.network, self.loss, self.settings, self.total_steps = network, loss, settings, total_steps
        self._losses: list[Tensor] = []

    def training_step(self, batch: Batch) -> Tensor:
        outputs = self.network(batch["steps"], batch["places"])
        present = batch["places"] > 0
        if "survival" in batch:
            loss = _survival_loss(outputs, batch["survival"], present)
        else:
            loss = self.loss(outputs["logit"].float(), batch["failed"])
        if "traces" in batch:
            known = batch["traces"].isfinite() & present[:, :, None]
            misses = functional.smooth_l1_loss(
                outputs["traces"], batch["traces"].nan_to_num(), reduction="none", beta=0.5
            )
            loss = loss + _TRACE_WEIGHT * (misses * known).sum() / known.sum()
        self._losses.append(loss.detach())
        return loss

    def epoch_loss(self) -> float:
        """The mean since the last call. Read once an epoch, since reading makes the CPU wait for the GPU."""
        loss = float(torch.stack(self._losses).mean())
        self._losses.clear()
        if not math.isfinite(loss):
            raise Diverged(f"training diverged in epoch {self.current_epoch + 1}; lower trainer.learning_rate")
        return loss

    def configure_optimizers(self) -> Any:
        rate, decay = self.settings.learning_rate, self.settings.weight_decay
        optimizer = torch.optim.AdamW(self.network.parameters(), rate, weight_decay=decay, fused=True)
        shape = _SCHEDULES[self.settings.schedule]
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: shape(min(step / self.total_steps, 1)))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)


def _cosine(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2


_SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "cosine": _cosine,
    "one_cycle": lambda done: min(0.04 + done / 0.15, 1) * _cosine(done),
}


def _survival_loss(outputs: Outputs, survival: Tensor, present: Tensor) -> Tensor:
    """The likelihood of where the stand-in left the lane, if it did."""
    hazard = outputs["hazard"].float()
    fails_here = functional.pad(survival, (1, 0), value=1)[:, :-1] - survival
    return ((survival * hazard - fails_here * torch.log(-torch.expm1(-hazard - 1e-6))) * present).sum(1).mean()
