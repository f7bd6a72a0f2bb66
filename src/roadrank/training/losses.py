"""Losses on a batch of logits and outcomes. `failed` is 1 for a failure and 0 for a pass."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from roadrank.config.composing import Values, instantiated
from roadrank.errors import UserError

Loss = Callable[[Tensor, Tensor], Tensor]

# On three folds of deepatash-logs' train and validation splits, the rank correlation was 0.957 with
# cross-entropy alone, 0.958 with a regression on the logits, and 0.965 with this weight on pairs.
_NEARNESS_RANKING_WEIGHT = 40.0


@dataclass(frozen=True)
class CrossEntropy:
    def __call__(self, logit: Tensor, failed: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logit, failed)


@dataclass(frozen=True)
class Focal:
    """Cross-entropy that gives less weight to the results that are predicted well already."""

    gamma: float = 2.0  # the default of torchvision's sigmoid_focal_loss

    def __call__(self, logit: Tensor, failed: Tensor) -> Tensor:
        logit_of_outcome = logit * (2 * failed - 1)
        weight = torch.exp(self.gamma * functional.logsigmoid(-logit_of_outcome))
        cross_entropy = functional.softplus(-logit_of_outcome)
        return (weight * cross_entropy).mean()


@dataclass(frozen=True)
class Pairwise:
    """Asks each failing test of a batch to score above each passing one."""

    # The rest of the loss is cross-entropy. We did not tune the share: see experiment=rte4sdc.
    ranking_share: float = 0.7

    def __call__(self, logit: Tensor, failed: Tensor) -> Tensor:
        is_pair = failed[:, None] * (1 - failed)  # [failing test, passing test]
        pair_losses = functional.softplus(logit - logit[:, None]) * is_pair
        ranking = pair_losses.sum() / is_pair.sum().clamp(min=1)
        cross_entropy = functional.binary_cross_entropy_with_logits(logit, failed)
        return self.ranking_share * ranking + (1 - self.ranking_share) * cross_entropy


def nearness_loss(logit: Tensor, nearness: Tensor) -> Tensor:
    """For results that teach margins alone, in place of the configured loss.

    `nearness` is a percentile from 0 to 1, or NaN for a run without a margin. Each pair of runs
    should be in order, the more so the farther apart they rank. Pairs leave the logits' level
    open, so cross-entropy ties it down: the networks of several folds must share one scale.
    """
    is_measured = nearness.isfinite()
    count = is_measured.sum().clamp(min=1)
    rank_gap = (nearness[:, None] - nearness).nan_to_num().relu()  # [nearer run, farther run]
    ranking = (functional.softplus(logit - logit[:, None]) * rank_gap).sum() / count**2
    cross_entropy = functional.binary_cross_entropy_with_logits(
        logit, nearness.nan_to_num(), weight=is_measured.float(), reduction="sum"
    )
    return _NEARNESS_RANKING_WEIGHT * ranking + cross_entropy / count


def loss_function(settings: Values) -> Loss:
    """From a `loss` config. It is tried once, so that a mistake shows before any training."""
    loss: Loss = instantiated(settings, "loss")
    try:
        loss(torch.zeros(2), torch.ones(2))
    except (TypeError, ValueError, RuntimeError) as error:
        reason = " ".join(str(error).split())
        raise UserError(f"loss: it must take logits and outcomes: {reason}") from error
    return loss
