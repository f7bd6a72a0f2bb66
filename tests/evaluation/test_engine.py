import numpy as np
import pytest

from roadrank.evaluation import engine
from roadrank.evaluation.client import Answer, InvalidAnswer
from roadrank.evaluation.engine import Plan, Sample, Tool
from roadrank.evaluation.scoring import Scorer

SUITE = np.arange(20)


class Scripted(Tool):
    """Each call to Prioritize takes the next letter: ok, time-out or wrong. It reverses a suite."""

    label = "scripted"

    def __init__(self, script):
        self.script = list(script)

    def prioritize(self, suite):
        letter = self.script.pop(0)
        if letter != "o":
            raise InvalidAnswer(letter, timed_out=letter == "t")
        return Answer(np.arange(len(suite))[::-1])


def run_two_samples(results, tool, retry):
    """The treatments of two samples of three suites."""
    samples = [Sample(SUITE[:0], [SUITE] * 3, seed) for seed in range(2)]
    plan = Plan([(tool, sample) for sample in samples], retry_after_timeouts=retry)
    treatments = engine.run(plan, Scorer(results, results.road_number), "testing")
    return [treatment for sample in samples for treatment in treatments[tool, sample]]


@pytest.mark.parametrize(
    ("script", "retry", "expected"),
    [
        ("ttooo", True, "tt-ooo"),
        ("tt", False, "tt----"),
        ("oott", False, "oott--"),
        ("totwto", False, "totwto"),
    ],
)
def test_a_tool_is_not_asked_after_two_timeouts_in_a_row(results, script, retry, expected):
    tool = Scripted(script)
    treatments = run_two_samples(results, tool, retry)
    letters = ["-" if "not asked" in each.invalid else each.invalid or "o" for each in treatments]
    assert "".join(letters) == expected
    assert not tool.script


def test_an_invalid_answer_leaves_the_suite_as_it_was_drawn(results):
    valid, invalid, *_ = treatments = run_two_samples(results, Scripted("owowoo"), retry=True)
    assert valid.order.rows.tolist() == SUITE[::-1].tolist()
    assert invalid.order.rows.tolist() == SUITE.tolist()
    assert engine.commonest_invalid(treatments) == {"w": 2}
