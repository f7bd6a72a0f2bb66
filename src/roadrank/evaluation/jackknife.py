"""The standard error of any score, or of a difference of two, by the delete-a-group jackknife.

DeLong's method in significance.py is exact for AUC alone. This also serves rank correlation, and
keeps so few numbers that a study can store them with each trial.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from roadrank.arrays import Bools, Ints

# Each block costs one more score. With 40, a standard error is itself known to 1 / sqrt(2 * 39),
# or 11%, which by judgement is enough.
_BLOCKS = 40
# The customary level, below which a p-value is called beyond noise.
SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Estimate:
    value: float
    without_block: list[float]  # the value again, with each block of results left out in turn

    def __str__(self) -> str:
        """As a difference, with its standard error."""
        return f"{self.value:+.3f} ± {self.standard_error:.3f}"

    def minus(self, other: "Estimate") -> "Estimate":
        """The paired difference. Both must have been taken over the same blocks."""
        differences = np.subtract(self.without_block, other.without_block)
        return Estimate(self.value - other.value, differences.tolist())

    @property
    def standard_error(self) -> float:
        """Infinite if the value hangs on a single block."""
        count = len(self.without_block)
        if count < 2 or not np.isfinite(self.without_block).all():
            return math.inf
        return math.sqrt((count - 1) * np.var(self.without_block))

    @property
    def finite_standard_error(self) -> float | None:
        """For JSON, which has no infinity."""
        return self.standard_error if math.isfinite(self.standard_error) else None

    def p_value(self, above: float = 0) -> float:
        """One-sided: it is small if the true value is higher than `above`."""
        if self.standard_error == 0:
            return 0.0 if self.value > above else 1.0
        degrees_of_freedom = max(len(self.without_block) - 1, 1)
        return float(special.stdtr(degrees_of_freedom, (above - self.value) / self.standard_error))


def estimate(score_of: Callable[[Bools], float], cluster: Ints) -> Estimate:
    """`score_of` scores the results that a mask keeps. Those of one `cluster` stay together."""
    _, cluster_number = np.unique(cluster, return_inverse=True)
    block = cluster_number % _BLOCKS
    without_block = [score_of(block != number) for number in np.unique(block)]
    return Estimate(score_of(np.ones(len(block), bool)), without_block)
