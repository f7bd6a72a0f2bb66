"""The `name` fixture runs a test on SQLite, and again on an MLflow server over PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest
from helpers import altered, backwards, crown, register

import roadrank
from roadrank.evaluation import promotion
from roadrank.registry import gate, ledger
from roadrank.registry.versions import Registry
from roadrank.roads import store
from roadrank.roads.splits import split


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
    assert first["basis"].startswith(f"{split(results).test.sum()} tests (the test split)")
    on("promote", 1, code=2)

    equal = on("promote", 2, code=1)
    assert "short by" in checks(equal)["gain"]["detail"] and champion(name) == 1
    on("promote", "challenger", "--force", " ", code=2)
    forced = on("promote", "challenger", "--force", "a drill")
    assert not checks(forced)["campaigns"]["passed"] and champion(name) == 3
    shown = on("models", "show", "champion")
    assert shown["standing"] == "forced" and shown["data"] == results.fingerprint
    assert [(d["outcome"], d["reason"], d["time"][-6:]) for d in shown["decisions"]] == [
        ("forced", "a drill", "+00:00")
    ]

    assert [on("rollback")["champion"] for _ in range(2)] == [f"models:/{name}/1", "shipped"]
    on("rollback", code=2)
    assert [version["aliases"] for version in on("models", "list")] == [[], [], ["challenger"]]


def test_two_promotions_at_once_crown_only_one(name, trained, results, monkeypatch):
    versions, both_judged, crown_alone = [register(trained, name, results) for _ in range(2)], Barrier(2), ledger.crown
    monkeypatch.setattr(ledger, "crown", lambda *arguments: (both_judged.wait(120), crown_alone(*arguments)))
    with ThreadPoolExecutor(2) as machines:
        verdicts = list(machines.map(lambda v: promotion.promote(Registry(name), v, gate.Thresholds.read()), versions))
    outcomes = [verdict.outcome for verdict in verdicts]
    assert sorted(outcomes) == ["promoted", "refused"] and champion(name) == 1 + outcomes.index("promoted")
    assert [version.decisions[-1]["outcome"] for version in Registry(name).versions()] == outcomes


def test_a_claim_is_refused_even_before_the_winner_has_moved_the_alias(name, monkeypatch):
    for _ in range(2):
        register(altered(), name)
    registry = Registry(name)
    reign = ledger.current(registry)
    with monkeypatch.context() as dying, pytest.raises(KeyboardInterrupt):
        dying.setattr(Registry, "set_alias", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        ledger.crown(registry, reign, 1, "judged")
    assert champion(name) is None
    with pytest.raises(ledger.ChampionChanged):
        ledger.crown(registry, reign, 2, "judged")
    assert ledger.current(registry).champion == champion(name) == 1


def test_a_champion_set_by_hand_is_served_and_shown_as_unjudged(cli, name):
    for _ in range(3):
        register(altered(), name)
    crown(1, name)
    crown(2, name)
    registry = Registry(name)
    reign = ledger.current(registry)
    registry.client.set_registered_model_alias(name, "champion", "3")
    assert roadrank.load(model_name=name).model.label == f"models:/{name}/3"
    assert "champion (unjudged)" in cli("models", "list", "--model-name", name).out
    with pytest.raises(ledger.ChampionChanged):
        ledger.crown(registry, reign, 1, "judged")
    registry.client.delete_model_version(name, "2")
    assert ledger.roll_back(registry).after == champion(name) == 1


def test_400_results_are_judged_on_out_of_fold_predictions(cli, name, results):
    store.write(results.take(np.arange(400)), Path("few.parquet"))
    version = cli("train", "data.path=few.parquet", "trainer.max_epochs=10", "--model-name", name, "--json").json
    assert version["cross_validated_auc"] > 0.9
    verdict = cli("promote", 1, "--model-name", name, "--dry-run", "--json", code=(0, 1)).json
    assert verdict["basis"] == "400 tests (out-of-fold predictions), against shipped"
    assert checks(verdict)["roads"]["passed"] and checks(verdict)["valid"]["passed"] and "gain" in checks(verdict)


def test_too_few_failing_roads_say_how_many_are_needed(cli, results):
    few = results.take(np.append(np.flatnonzero(~results.failed)[:100], np.flatnonzero(results.failed)[:9]))
    store.write(few, Path("few.parquet"))
    register(altered())
    assert "6 more failing" in cli("promote", 1, "--data", "few.parquet", code=1).out


def test_random_order_stands_in_where_the_shipped_model_has_seen_the_roads(cli, trained, results, monkeypatch):
    from roadrank.registry import refs

    Path("saw-all.onnx").write_bytes(altered(seen_signatures=results.signatures, seen_failed=results.failed))
    monkeypatch.setitem(refs._BUNDLED, "shipped", Path("saw-all.onnx"))
    register(backwards(trained), results=results)
    register(trained, results=results)
    cli("promote", 1, code=1)
    assert "against random order, since the shipped model has seen too many" in cli("promote", 2).out


def test_a_slow_challenger_or_simulated_evidence_does_not_pass(cli, trained, results, simulated):
    register(trained, results=results)
    Path("gate.yaml").write_text("max_seconds_per_100_tests: 1e-9")
    verdict = cli("promote", 1, "--gate", "gate.yaml", "--json", code=1).json
    assert [name for name, check in checks(verdict).items() if not check["passed"]] == ["latency"]
    store.write(simulated, Path("simulated.parquet"))
    assert "simulated ones cannot judge" in cli("promote", 1, "--data", "simulated.parquet", code=2).err
