"""Losses on a batch of logits and outcomes."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from roadrank.config.composing import Values, instantiated
from roadrank.errors import UserError

Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class CrossEntropy:
    def __call__(self, logit: Tensor, failed: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logit, failed)


@dataclass(frozen=True)
class Focal:
    gamma: float = 2.0

    def __call__(self, logit: Tensor, failed: Tensor) -> Tensor:
        right = logit * (2 * failed - 1)
        return (
            torch.exp(self.gamma * functional.logsigmoid(-right)) * functional.softplus(-right)
        ).mean()


@dataclass(frozen=True)
class Pairwise:
    """Asks each failing test of a batch to score above each passing one."""

    ranking_share: float = 0.7

    def __call__(self, logit: Tensor, failed: Tensor) -> Tensor:
        pairs = failed[:, None] * (1 - failed)
        ranking = (functional.softplus(logit - logit[:, None]) * pairs).sum() / pairs.sum().clamp(
            min=1
        )
        return self.ranking_share * ranking + (1 - self.ranking_share) * CrossEntropy()(
            logit, failed
        )


def loss_function(settings: Values) -> Loss:
    loss: Loss = instantiated(settings, "loss")
    try:
        loss(torch.zeros(2), torch.ones(2))
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(
            f"loss: it must take logits and outcomes: {' '.join(str(error).split())}"
        ) from error
    return loss
