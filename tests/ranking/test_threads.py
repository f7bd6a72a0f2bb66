"""What a history costs on a busy machine."""

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import roadrank
from roadrank.ranking import logistic


def test_a_history_is_fitted_on_one_blas_thread(results, monkeypatch):
    def blas_threads():
        return {
            library["num_threads"]
            for library in threadpool_info()
            if "numpy" in library["filepath"]
        }

    during_fits = set()
    fit = logistic.fit

    def watched_fit(*arguments):
        during_fits.update(blas_threads())
        return fit(*arguments)

    monkeypatch.setattr(logistic, "fit", watched_fit)
    with threadpool_limits(2):
        roadrank.load("shipped").with_history(results.take(np.arange(50)))
        assert blas_threads() == {2}
    assert during_fits == {1}
