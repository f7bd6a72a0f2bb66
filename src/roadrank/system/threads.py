"""Keeping NumPy's linear algebra (BLAS) to one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _blas() -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a small fit, so it is done once."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's threads spin while they wait for each other, which is slow on a busy machine.

    With both of two cores in use, as by a simulator, adapting to a history took 14 to 30 times as
    long on two threads as on one.
    """
    with _blas().limit(limits=1):
        yield
