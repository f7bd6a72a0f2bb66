"""The `name` fixture runs a test on SQLite, and again on an MLflow server over PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest
from helpers import (
    SENSODAT,
    SHARED,
    altered,
    backwards,
    needs_shared,
    register,
    risks,
    set_champion,
)
from scipy import special

import roadrank
from roadrank.evaluation.leakage import near_training
from roadrank.evaluation.metrics import auc
from roadrank.evaluation.significance import gain
from roadrank.gate import promotion
from roadrank.gate.checks import check_ranking
from roadrank.gate.held_out import choose_held_out
from roadrank.gate.rankings import rank_with_both
from roadrank.gate.thresholds import read_thresholds
from roadrank.ranking.model import Model
from roadrank.registry import ledger
from roadrank.registry.versions import Registry
from roadrank.results import store
from roadrank.roads.splits import split

pytestmark = pytest.mark.slow


def checks(verdict):
    return {check["name"]: check for check in verdict["checks"]}


def champion(name):
    return Registry(name).aliases().get("champion")


def test_judging_refusing_forcing_and_rolling_back(cli, name, trained, results):
    def on(*arguments, **expected):
        return cli(*arguments, "--model-name", name, "--json", **expected).json

    for model in (trained, trained, backwards(trained)):
        register(model, name, results)
    assert on("promote", 1, "--dry-run")["passed"] and champion(name) is None
    first = on("promote", 1)
    assert (first["outcome"], first["incumbent"], first["judged_before"], champion(name)) == (
        "promoted",
        "shipped",
        1,
        1,
    )
    new_to_both = split(results).test & ~near_training(roadrank.load("shipped").model, results)
    assert first["basis"].startswith(f"{new_to_both.sum()} tests (the test split)")
    on("promote", 1, code=2)

    equal = on("promote", 2, code=1)
    assert "the same as the champion's" in checks(equal)["gain"]["detail"] and champion(name) == 1
    on("promote", "challenger", "--force", " ", code=2)
    forced = on("promote", "challenger", "--force", "a drill")
    assert not checks(forced)["campaigns"]["passed"] and champion(name) == 3
    text = cli("models", "show", "champion", "--model-name", name).out
    assert text.splitlines()[0].split() == ["model", f"models:/{name}/3"]
    shown = on("models", "show", "champion")
    assert shown["standing"] == "forced" and shown["data"] == results.fingerprint
    assert [(d["outcome"], d["reason"], d["time"][-6:]) for d in shown["decisions"]] == [
        ("forced", "a drill", "+00:00")
    ]

    assert [on("rollback")["champion"] for _ in range(2)] == [f"models:/{name}/1", "shipped"]
    on("rollback", code=2)
    assert [version["aliases"] for version in on("models", "list")] == [[], [], ["challenger"]]


def test_two_promotions_at_once_promote_only_one(name, trained, results, monkeypatch):
    versions, both_judged, set_alone = (
        [register(trained, name, results) for _ in range(2)],
        Barrier(2),
        ledger.set_champion,
    )
    monkeypatch.setattr(
        ledger, "set_champion", lambda *arguments: (both_judged.wait(120), set_alone(*arguments))
    )
    with ThreadPoolExecutor(2) as machines:
        verdicts = list(
            machines.map(
                lambda v: promotion.promote(Registry(name), v, read_thresholds()), versions
            )
        )
    outcomes = [verdict.outcome for verdict in verdicts]
    assert sorted(outcomes) == ["promoted", "refused"] and champion(name) == 1 + outcomes.index(
        "promoted"
    )
    assert [version.decisions[-1]["outcome"] for version in Registry(name).versions()] == outcomes


def test_two_users_can_check_their_permission_at_once(name):
    client = Registry(name, create=True).client
    for own in (f"{name}-{number}" for number in range(20)):
        client.create_registered_model(own)
        with ThreadPoolExecutor(2) as machines:
            assert list(machines.map(Registry.check_writable, [Registry(own), Registry(own)])) == [
                None,
                None,
            ]


def test_a_claim_is_refused_even_before_the_winner_has_moved_the_alias(name, monkeypatch):
    for _ in range(2):
        register(altered(), name)
    registry = Registry(name)
    state = ledger.current(registry)
    with monkeypatch.context() as dying, pytest.raises(KeyboardInterrupt):
        dying.setattr(Registry, "set_alias", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        ledger.set_champion(registry, state, 1, "judged")
    assert champion(name) is None
    with pytest.raises(ledger.ChampionChanged):
        ledger.set_champion(registry, state, 2, "judged")
    assert ledger.current(registry).champion == champion(name) == 1


def test_a_champion_set_by_hand_is_served_and_shown_as_unjudged(cli, name):
    for _ in range(3):
        register(altered(), name)
    set_champion(1, name)
    set_champion(2, name)
    registry = Registry(name)
    state = ledger.current(registry)
    registry.client.set_registered_model_alias(name, "champion", "3")
    assert roadrank.load(model_name=name).model.label == f"models:/{name}/3"
    assert "champion (unjudged)" in cli("models", "list", "--model-name", name).out
    with pytest.raises(ledger.ChampionChanged):
        ledger.set_champion(registry, state, 1, "judged")
    registry.client.delete_model_version(name, "2")
    assert ledger.roll_back(registry).after == champion(name) == 1


def test_400_results_are_judged_on_out_of_fold_predictions(cli, name, results):
    store.write(results.take(np.arange(400)), Path("few.parquet"))
    version = cli(
        "train", "data.path=few.parquet", "trainer.max_epochs=10", "--model-name", name, "--json"
    ).json
    assert version["cross_validated_auc"] > 0.8
    verdict = cli("promote", 1, "--model-name", name, "--dry-run", "--json", code=(0, 1)).json
    few = results.take(np.arange(400))
    left_out = split(few).validation | near_training(roadrank.load("shipped").model, few)
    compared = (~left_out).sum()
    assert verdict["basis"] == f"{compared} tests (out-of-fold predictions), against shipped"
    assert (
        checks(verdict)["roads"]["passed"]
        and checks(verdict)["valid"]["passed"]
        and "gain" in checks(verdict)
    )


def test_too_few_failing_roads_say_how_many_are_needed(cli, results):
    few = results.take(
        np.append(np.flatnonzero(~results.failed)[:100], np.flatnonzero(results.failed)[:9])
    )
    store.write(few, Path("few.parquet"))
    register(altered())
    assert "6 more failing" in cli("promote", 1, "--data", "few.parquet", code=1).out


@needs_shared
def test_a_weak_model_does_not_replace_the_shipped_one_on_its_training_roads(cli):
    cli(
        "train",
        "experiment=kseresnet",
        f"data.path={SENSODAT[1]}",
        "trainer.max_epochs=2",
        "trainer.folds=2",
    )
    verdict = cli("promote", "challenger", "--json", code=1).json
    assert verdict["basis"].endswith("against shipped") and checks(verdict)["roads"]["passed"]
    assert not checks(verdict)["no loss"]["passed"]


def knowing(model, results, logit, **card):
    """As if trained on all these results, with these out-of-fold scores."""
    return altered(
        model,
        seen_signatures=results.signatures,
        seen_failed=results.failed,
        seen_head=0 * results.outcome,
        seen_out_of_fold=logit,
        **card,
    )


def test_good_out_of_fold_scores_do_not_carry_a_bad_file(cli, trained, results):
    few = results.take(np.arange(400))
    register(knowing(backwards(trained), few, 1.0 - 2 * few.failed), results=few)
    verdict = cli("promote", 1, "--json", code=1).json
    assert [name for name, check in checks(verdict).items() if not check["passed"]] == ["file"]


def test_a_model_that_only_equals_the_incumbent_with_its_history_is_promoted(results):
    few, shipped, thresholds = (
        results.take(np.arange(600)),
        roadrank.load("shipped"),
        read_thresholds(),
    )
    adapted = shipped.with_history(results.take(np.arange(600, 1080)))
    logit = special.logit(risks(adapted, few).clip(1e-6, 1 - 1e-6))
    challenger = Model(
        knowing("shipped", few, logit, lineage={"split_by": "geometry"}), "challenger"
    )
    held_out = choose_held_out(few, challenger, shipped.model, 15)
    rankings = rank_with_both(held_out, challenger, shipped.model)
    with_history = gain(rankings.with_history)
    assert abs(with_history.difference) < with_history.margin(0.05)
    found = {check.name: check for check in check_ranking(rankings, thresholds)}
    assert (
        found["gain"].passed
        and "without history" in found["gain"].detail
        and found["no loss"].passed
    )


def test_a_sweeps_winner_is_promoted_no_more_often_than_any_equal_model(results):
    """The best of 30 equal models on the validation split goes through the gate."""
    few, rng, thresholds = results.take(np.arange(300)), np.random.default_rng(0), read_thresholds()
    challenger, incumbent = (
        Model(knowing("shipped", few, np.zeros(300)), "model") for _ in range(2)
    )
    validation, passes = split(few).validation, []
    for _ in range(400):
        theirs, *trials = rng.normal(size=(31, 300)) + 1.5 * few.failed
        winner = max(trials, key=lambda logit: auc(few.failed[validation], logit[validation]))
        for model, logit in ((challenger, winner), (incumbent, theirs)):
            model.card = replace(model.card, seen_out_of_fold=logit)
        held_out = choose_held_out(few, challenger, incumbent, 15)
        rankings = rank_with_both(held_out, challenger, incumbent)
        passes.append(check_ranking(rankings, thresholds)[0].passed)
    assert 0.01 < np.mean(passes) <= 0.05 + 2 * (0.05 * 0.95 / 400) ** 0.5


def test_a_model_that_was_split_by_campaign_is_judged_by_campaign(results):
    runs = replace(
        results, campaign=np.array([f"run{n % 12}" for n in range(len(results))], object)
    )
    shipped = roadrank.load("shipped").model
    challenger = Model(
        altered(lineage=shipped.card.lineage | {"split_by": "campaign"}), "challenger"
    )
    held_out = choose_held_out(runs, challenger, shipped, 15)
    assert (
        len(set(held_out.cluster))
        == len(set(zip(held_out.cluster, held_out.fold, strict=True)))
        == 12
    )


def test_a_slow_challenger_or_simulated_evidence_does_not_pass(cli, trained, results, simulated):
    register(trained, results=results)
    Path("gate.yaml").write_text("max_seconds_per_100_tests: 1e-9")
    verdict = cli("promote", 1, "--gate", "gate.yaml", "--json", code=1).json
    assert [name for name, check in checks(verdict).items() if not check["passed"]] == ["latency"]
    store.write(simulated, Path("simulated.parquet"))
    assert (
        "cannot be evaluated on simulated ones"
        in cli("promote", 1, "--data", "simulated.parquet", code=2).err
    )


@needs_shared
def test_roads_that_the_shipped_model_learned_under_another_set_up_can_be_used(cli):
    """This file states no set-up, so the shipped model ranks it with SensoDat's head."""
    cli("train", f"data.path={SHARED / 'data' / 'scissor-towns.json'}")
    assert "promoted" in cli("promote", "challenger").out
