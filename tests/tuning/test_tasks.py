import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from roadrank.tuning.tasks import Task, run_tasks


class Threads:
    """Workers whose number can change, as a cluster's does."""

    def __init__(self, count):
        self.count = count
        self.pool = ThreadPoolExecutor(8)

    def size(self):
        return self.count

    def submit(self, work):
        return self.pool.submit(work, "the results")


@pytest.mark.parametrize("worker_count", [1, 3])
def test_a_task_is_taken_only_when_a_worker_is_free(worker_count):
    finished = []
    running_at_each_start = []

    def tasks():
        for number in range(20):
            running_at_each_start.append(number - len(finished))
            yield Task(lambda _, n=number: n, lambda future: finished.append(future.result()))

    run_tasks(tasks(), Threads(worker_count))
    assert sorted(finished) == list(range(20))
    assert max(running_at_each_start) == worker_count - 1


def test_a_worker_that_joins_is_given_work():
    workers = Threads(1)
    both_running = threading.Barrier(2, timeout=30)
    places = []

    def join(_):
        workers.count = 2

    meeting = Task(lambda _: both_running.wait(), lambda future: places.append(future.result()))
    run_tasks(iter([Task(len, join), meeting, meeting]), workers)
    assert sorted(places) == [0, 1]


def test_a_failure_stops_the_other_tasks_only_if_its_handler_raises():
    errors = []
    tolerant = Task(int, lambda future: errors.append(future.exception()))
    run_tasks(iter([tolerant, tolerant]), Threads(1))
    assert [type(error) for error in errors] == [ValueError, ValueError]

    strict = Task(int, lambda future: future.result())
    tasks = iter([strict, tolerant])
    with pytest.raises(ValueError, match="the results"):
        run_tasks(tasks, Threads(1))
    assert list(tasks) == [tolerant]
