import logging
import time

import pytest
from helpers import wait_until

from roadrank.system import progress


@pytest.fixture
def lines(caplog, monkeypatch):
    caplog.set_level(logging.INFO, "roadrank")
    monkeypatch.setattr(progress, "enabled", False)
    monkeypatch.setattr(progress, "_FIRST_WAIT_S", 0.02)
    monkeypatch.setattr(progress, "_plain_lines", progress._PlainLines())
    return lambda: caplog.messages


def test_without_a_terminal_the_open_tasks_share_a_line(lines):
    with progress.task("folds", 5) as advance, progress.task("exporting"):
        advance()
        advance()
        wait_until(lambda: any("2 of 5" in line and "; exporting (0:" in line for line in lines()))
    assert lines()[-1].startswith("folds: 2 of 5 (0:")


def test_a_series_of_short_tasks_is_reported_but_not_each_of_them(lines):
    for number in range(100):
        with progress.task(f"fit {number}"):
            time.sleep(0.002)
    assert 1 <= len(lines()) < 15


def test_a_task_that_is_not_shown_logs_nothing(lines):
    with progress.task("reading", shown=False):
        time.sleep(0.1)
    assert lines() == []
