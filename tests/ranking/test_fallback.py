"""Under a set-up that a user's model did not learn, the shipped model answers and says so."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import Client, altered, cases, serve_command, stored

import roadrank
from roadrank.gate.checks import check_set_ups
from roadrank.ranking.card import Head
from roadrank.ranking.fallback import forgotten_set_ups
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.results import recorded
from roadrank.results.conditions import SENSODAT, UNKNOWN, SetUp

SLOW = SetUp(1.0, 30, 0.5)
SLOW_OPTIONS = ["--risk-factor", 1, "--max-speed", 30]


@pytest.fixture(scope="module")
def shipped():
    return roadrank.load("shipped")


@pytest.fixture(scope="module")
def suite(results):
    return results.take(np.arange(60))


def users_model(*set_ups):
    """It orders backwards, so that its answers cannot be taken for the shipped model's."""
    head_count = len(roadrank.load("shipped").model.card.heads)
    set_ups += set_ups[-1:] * (head_count - len(set_ups))
    return Model(altered(heads=[Head(set_up, (0.0, -1.0)) for set_up in set_ups]), "mine")


@pytest.fixture(scope="module")
def mine():
    return users_model(SLOW)


def under_sensodat(tests):
    columns = {name: np.full(len(tests), value, float) for name, value in SENSODAT.numbers.items()}
    return replace(tests, **columns)


def test_options_files_and_histories_all_bring_the_shipped_model(shipped, mine, suite, results):
    ranker = Ranker.of(mine)
    expected = shipped.with_set_up(name="sensodat").rank(suite).ids
    assert ranker.rank(suite).ids != expected
    assert ranker.with_set_up(name="sensodat").rank(suite).ids == expected
    assert ranker.rank(under_sensodat(suite)).ids == expected

    history = under_sensodat(results.take(np.arange(100, 130)))
    adapted = ranker.with_history(history)
    assert adapted.rank(suite).ids == shipped.with_history(history).rank(suite).ids
    assert "in place of mine" in adapted.title


def test_the_users_model_answers_again_under_its_own_set_up(mine):
    ranker = Ranker.of(mine).with_set_up(name="sensodat").with_set_up(1, 30)
    assert ranker.model.label == "mine"
    assert not ranker.notice


def test_a_model_of_results_with_no_set_up_answers_for_all_and_says_so():
    ranker = Ranker.of(users_model(UNKNOWN)).with_set_up(name="sensodat")
    assert ranker.model.label == "mine"
    assert "ignores the set-up" in ranker.notice


def test_python_says_so_in_the_log(mine, suite, caplog):
    Ranker.of(mine).rank(under_sensodat(suite))
    assert caplog.text.count("The shipped model answers") == 1


def test_prioritize_says_which_model_answers(cli, mine, suite):
    Path("mine.onnx").write_bytes(mine.onnx_bytes)
    command = ["prioritize", stored(suite), "--model", "mine.onnx", "--json"]
    other = cli(*command, "--set-up", "sensodat", "--plot", "page.html")
    assert (other.json["model"], other.json["requested_model"]) == ("shipped", "mine.onnx")
    for text in (other.err, other.json["notice"], Path("page.html").read_text(encoding="utf-8")):
        assert text.count("mine.onnx did not learn risk factor 1.5, 120 km/h") == 1

    learned = cli(*command, *SLOW_OPTIONS)
    assert (learned.json["model"], learned.json["notice"]) == ("mine.onnx", None)


def test_execute_says_so_and_records_the_model_that_answered(shipped, mine, suite, caplog):
    Path("mine.onnx").write_bytes(mine.onnx_bytes)
    execution = roadrank.create_execution(suite, model="mine.onnx", set_up="sensodat")
    execution.tell(execution.ask(), failed=False)
    assert "mine.onnx did not learn" in caplog.text
    (prediction,) = recorded.predictions("roadrank")
    assert prediction.model_sha256 == hashlib.sha256(shipped.model.onnx_bytes).hexdigest()


@pytest.mark.slow
def test_serve_says_which_model_answers(shipped, mine, suite):
    Path("mine.onnx").write_bytes(mine.onnx_bytes)
    with (
        Path("log.txt").open("w") as log,
        serve_command("--model", "mine.onnx", "--set-up", "sensodat", stderr=log) as child,
    ):
        client = Client(child.address)
        assert client.ask(cases(suite)) == shipped.rank(suite).ids
        assert client.model() == "shipped"
    assert "in place of mine.onnx, which did not learn" in Path("log.txt").read_text()


@pytest.mark.slow
def test_evaluate_measures_the_model_that_would_answer(cli, mine, results):
    Path("mine.onnx").write_bytes(mine.onnx_bytes)
    tests = stored(under_sensodat(results.take(np.arange(100))))
    summary = cli("evaluate", tests, "--model", "mine.onnx", "--json").json
    assert summary["tools"][0]["tool"] == "shipped"
    assert any("mine.onnx did not learn" in note for note in summary["notes"])


def test_the_gate_refuses_to_forget_a_users_set_up_but_not_the_shipped_ones(shipped, mine):
    both = users_model(SLOW, SENSODAT)
    assert set(forgotten_set_ups(mine, both)) == {SENSODAT}
    assert set(forgotten_set_ups(users_model(UNKNOWN), mine)) == {SLOW}
    (check,) = check_set_ups(mine, both)
    assert not check.passed
    assert "120 km/h" in check.detail
    assert check_set_ups(both, mine) == check_set_ups(mine, shipped.model) == []
