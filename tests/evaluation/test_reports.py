"""What a comparison says, and what it is about."""

from dataclasses import replace

import numpy as np
import pytest

import roadrank
from roadrank.errors import UserError
from roadrank.gate.verdict import Check, Verdict
from roadrank.reports import tables
from roadrank.reports.verdict import summary_lines

RULES = ["length", "turning", "curvature"]


def as_given(suite, history):
    return list(suite)


@pytest.fixture(scope="module")
def few(results):
    return results.take(np.arange(400))


@pytest.fixture(scope="module")
def findings(few):
    return roadrank.compare(few, baselines=RULES, functions={"mine": as_given}, seeds=1)


def test_only_a_significant_difference_gets_an_effect_word(findings):
    pairs = tables.of_findings(findings)[1]
    has_word = [bool(row[pairs.header.index("Effect")]) for row in pairs.rows]
    assert has_word == [pair.p_value <= 0.05 for pair in findings.pairs]
    assert any(has_word) and not all(has_word)
    assert "A12 is taken over the suites" in findings.basis and "over the suites" in pairs.title


def test_the_headline_is_about_the_users_own_tool_even_if_it_loses(findings):
    best = max(findings.tools, key=lambda tool: tool.score).label
    gain, standing = findings.sentences
    assert gain.startswith("With mine,") and standing.startswith(f"mine trails {best} by")


def test_a_focus_corrects_only_for_the_pairs_that_include_it(few, findings):
    focused = roadrank.compare(
        few, baselines=RULES, functions={"mine": as_given}, seeds=1, focus="curv"
    )
    among_all = {(pair.first, pair.second): pair.p_value for pair in findings.pairs}
    p_values = {(pair.first, pair.second): pair.p_value for pair in focused.pairs}
    assert len(p_values) == 3 and all("curvature" in names for names in p_values)
    assert min(p_values.values()) < min(among_all[names] for names in p_values)
    assert focused.sentences[0].startswith("With curvature,")
    with pytest.raises(UserError, match="there are length, turning, curvature"):
        roadrank.compare(few, baselines=RULES, focus="ours")


def test_latex_has_labels_and_each_columns_best_tool_in_bold(findings):
    means, pairs = tables.of_findings(findings)
    assert r"\label{tab:means}" in means.latex() and r"\label{tab:pairs}" in pairs.latex()
    best = max(tool.score for tool in findings.tools)
    soonest = min(tool.mean("first_fault_s") for tool in findings.tools)
    assert rf"\textbf{{{best:.3f}}}" in means.latex()
    assert rf"\textbf{{{soonest:.0f}}}" in means.latex()
    (ceiling,) = [line for line in means.latex().splitlines() if line.startswith("ceiling")]
    assert "textbf" not in ceiling


def test_a_perfect_order_of_few_results_has_a_wide_interval(results):
    tests = results.take(np.arange(34))
    longest_fail = replace(tests, outcome=(tests.length_m > np.median(tests.length_m)).astype("i1"))
    (tool,) = roadrank.compare(longest_fail, baselines=["length"], seeds=1).tools
    assert tool.mean("auc") == 1 and tool.margin > 0.03


@pytest.mark.parametrize(
    ("outcome", "failed", "opening", "advice"),
    [
        ("promoted", [], "new was promoted, because it orders tests significantly better", ""),
        ("refused", ["gain"], "new was refused, because it is not significantly better", "sweep"),
        ("judged", ["gain", "no loss"], "new would be refused, because it orders", "--history"),
        ("forced", ["latency"], "new was promoted by force, although it is too slow.", ""),
    ],
)
def test_a_verdict_opens_with_a_sentence_and_a_refusal_advises(outcome, failed, opening, advice):
    checks = [Check("roads", True, ""), *(Check(name, False, "") for name in failed)]
    first, *rest = summary_lines(Verdict("new", "old", checks, outcome=outcome))
    assert first.startswith(opening)
    assert advice in "".join(rest) and bool(rest) == bool(advice)
