"""How a test's risk and its cost combine into its place in the order."""

import numpy as np

from roadrank.arrays import Floats
from roadrank.ranking.scores import Forecast

# Tests run in descending order of risk / cost ** exponent. In expectation, 0 is best for APFD and
# 1 for APFDc. What 0.3 trades is measured by `benchmarks/quality.py objectives`.
COST_EXPONENTS = {"apfd": 0.0, "balanced": 0.3, "apfdc": 1.0}

# Under `balanced`, the most that cost may weigh against risk, by the interquartile ranges of
# their logarithms. Without this limit, a cell of benchmarks/histories.py loses 0.02 of AUC.
_MAX_COST_SHARE = 0.07


def priority(forecast: Forecast, objective: str) -> Floats:
    """For a whole suite. A test with a higher priority runs earlier, and NaN stays NaN."""
    log_risk = np.log(forecast.risk)
    log_cost = np.log(forecast.cost)
    exponent = COST_EXPONENTS[objective]
    if objective == "balanced":
        # Where the risks lie close together, cost would decide everything and not just near-ties.
        cost_range = _interquartile_range(log_cost)
        if cost_range > 0:
            exponent = min(exponent, _MAX_COST_SHARE * _interquartile_range(log_risk) / cost_range)
    return log_risk - exponent * log_cost


def _interquartile_range(values: Floats) -> float:
    """Of the finite values. For a small suite, np.nanquantile takes longer than the network."""
    ascending = np.sort(values[np.isfinite(values)])
    if not len(ascending):
        return 0.0
    quarter = (len(ascending) - 1) // 4
    return float(ascending[-1 - quarter] - ascending[quarter])
