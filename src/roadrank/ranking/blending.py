"""The risk under any set-up, from a model's heads for the three set-ups of the public results.

Between those set-ups, the risk is a mixture of the heads' risks whose shares change linearly. Under
each of them it is exactly that head's. Beyond them, the log odds move as the stand-in driver's do.

So a suite's mean risk rises with the speed and the risk factor, and falls with the tolerance, as
long as the heads' means are in their usual order. One road's risk need not, since real results do
not: capping each road's risk under the cautious set-up by its risk under SensoDat's took rilast's
AUC from 0.75 to 0.69. `python benchmarks/set_ups.py` measures the steps.
"""

import numpy as np

from roadrank.arrays import Floats
from roadrank.ranking.logistic import sigmoid
from roadrank.results.conditions import SCISSOR, SENSODAT, SetUp

# That of the public results from the CPS competition's pipeline, most of which are rilast's.
CAUTIOUS = SetUp(0.7, 70, 0.85)
HEAD_SET_UPS = (SENSODAT, SCISSOR, CAUTIOUS)

# Where those three lie on each axis.
_RISK_FACTORS = (0.7, 1.5)
_SLOW_KMH = 50
_CAUTIOUS_KMH = 70
_FAST_KMH = 120
_TIGHT_TOLERANCE = 0.3
_USUAL_TOLERANCE = 0.5
_LOOSE_TOLERANCE = 0.85

# The change in the stand-in's log odds of failing, as benchmarks/set_ups.py fits it to runs under
# random set-ups.
_LOGIT_PER_RISK_FACTOR = 0.19 / 0.1
_LOGIT_PER_LOW_KMH = 0.06 / 4
_LOGIT_PER_HIGH_KMH = 0.02 / 4
_LOGIT_PER_TOLERANCE = -0.22 / 0.05

# No real results measure these three. They were set by judgement, to keep every step of
# benchmarks/set_ups.py between 0 and 0.1.
# When driving slowly, the share of the risk at the tight tolerance that is left at the usual one:
# for a road that is safe under SensoDat's set-up, and for one that is sure to fail there.
_LEFT_AT_USUAL_TOLERANCE = (0.32, 0.6)
# The share of the risk at the usual tolerance that is left at the loose one.
_LEFT_AT_LOOSE_TOLERANCE = 0.7
# The cautious head's share once the speed, or the tolerance, is at its harshest.
_LEAST_CAUTIOUS_SHARE = 0.5


def blended_logit(head_logits: Floats, set_up: SetUp) -> Floats:
    """From calibrated logits [roads, HEAD_SET_UPS] to each road's under a complete set-up."""
    risk_factor, speed_kmh, tolerance = set_up.numbers.values()
    shift = _logit_beyond_the_heads(risk_factor, speed_kmh, tolerance)
    sensodat_logit, scissor_logit, cautious_logit = head_logits.astype(np.float64).T + shift
    bold_risk = _bold_risk(sensodat_logit, scissor_logit, speed_kmh, tolerance)
    below_cautious_kmh = _CAUTIOUS_KMH - min(max(speed_kmh, _SLOW_KMH), _CAUTIOUS_KMH)
    cautious_risk = sigmoid(cautious_logit - _LOGIT_PER_LOW_KMH * below_cautious_kmh)

    # Only the slow head has seen corners that pass. So it caps the cautious risk at its own speed,
    # and from the cautious speed on, what both other heads expect holds for any risk factor.
    quick_share = np.interp(speed_kmh, (_SLOW_KMH, _CAUTIOUS_KMH), (0, 1))
    agreed_risk = np.minimum(sigmoid(sensodat_logit), cautious_risk)
    cautious_risk = _mixed(np.minimum(cautious_risk, bold_risk), cautious_risk, quick_share)
    bold_risk = _mixed(bold_risk, np.maximum(bold_risk, agreed_risk), quick_share)

    fading = (1, _LEAST_CAUTIOUS_SHARE)
    cautious_share = np.interp(risk_factor, _RISK_FACTORS, (1, 0))
    cautious_share *= np.interp(speed_kmh, (_CAUTIOUS_KMH, _FAST_KMH), fading)
    cautious_share *= np.interp(-tolerance, (-_LOOSE_TOLERANCE, -_TIGHT_TOLERANCE), fading)
    risk = _mixed(bold_risk, cautious_risk, cautious_share)
    return np.log(risk / (1 - risk))


def _bold_risk(
    sensodat_logit: Floats, scissor_logit: Floats, speed_kmh: float, tolerance: float
) -> Floats:
    """The risk at the risk factor that SensoDat's set-up and SDC-Scissor's share."""
    sensodat = sigmoid(sensodat_logit)
    scissor = sigmoid(scissor_logit)
    fast_share = np.interp(speed_kmh, (_SLOW_KMH, _FAST_KMH), (0, 1))
    slow_at_usual_tolerance = scissor * np.interp(sensodat, (0, 1), _LEFT_AT_USUAL_TOLERANCE)
    at_usual_tolerance = _mixed(slow_at_usual_tolerance, sensodat, fast_share)
    if tolerance >= _USUAL_TOLERANCE:
        tolerances = (_USUAL_TOLERANCE, _LOOSE_TOLERANCE)
        return at_usual_tolerance * np.interp(tolerance, tolerances, (1, _LEFT_AT_LOOSE_TOLERANCE))
    # Fast and tight is harsher than both set-ups, so it is at least as risky as either.
    tightening = _LOGIT_PER_TOLERANCE * (_TIGHT_TOLERANCE - _USUAL_TOLERANCE)
    fast_at_tight_tolerance = np.maximum(scissor, sigmoid(sensodat_logit + tightening))
    at_tight_tolerance = _mixed(scissor, fast_at_tight_tolerance, fast_share)
    tight_share = np.interp(tolerance, (_TIGHT_TOLERANCE, _USUAL_TOLERANCE), (1, 0))
    return _mixed(at_usual_tolerance, at_tight_tolerance, tight_share)


def _logit_beyond_the_heads(risk_factor: float, speed_kmh: float, tolerance: float) -> float:
    """0 within the range of the heads' set-ups."""
    shift = _LOGIT_PER_RISK_FACTOR * _excess(risk_factor, *_RISK_FACTORS)
    shift += _LOGIT_PER_LOW_KMH * min(speed_kmh - _SLOW_KMH, 0)
    shift += _LOGIT_PER_HIGH_KMH * max(speed_kmh - _FAST_KMH, 0)
    shift += _LOGIT_PER_TOLERANCE * _excess(tolerance, _TIGHT_TOLERANCE, _LOOSE_TOLERANCE)
    return shift


def _excess(value: float, lowest: float, highest: float) -> float:
    """How far the value is above the range, or below it if negative."""
    return value - min(max(value, lowest), highest)


def _mixed(first: Floats, second: Floats, share_of_second: float) -> Floats:
    return (1 - share_of_second) * first + share_of_second * second
