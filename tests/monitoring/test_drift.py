import numpy as np

from roadrank.monitoring.drift import diagnose
from roadrank.monitoring.observations import Observed


def test_the_sign_gives_the_actual_and_the_predicted_log_loss():
    """Each outcome had a chance of 0.1, and -ln 0.1 is 2.30. The entropy of 0.9 is 0.33."""
    unknown = np.full(100, np.nan)
    observed = Observed(
        failed=np.tile([True, False], 50),
        duration_s=unknown,
        risk=np.tile([0.1, 0.9], 50),
        model_logit=np.tile([-2.2, 2.2], 50),
        expected_s=unknown,
        pace=unknown,
        road=np.arange(100),
        trained_outcome=unknown,
        unfamiliar=np.zeros(100, bool),
        seems_in_feet=np.zeros(100, bool),
        counted=np.ones(100, bool),
        current=np.ones(100, bool),
        trained_on_older_software=np.zeros(100, bool),
    )
    assert diagnose(observed).drift == [
        "log loss on 100 roads is 2.30, where the model predicted 0.33"
    ]
    assert diagnose(observed.take(slice(0))).drift == []
