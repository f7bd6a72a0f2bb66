"""Each of these files was written by the release of its format. Add new ones; never rewrite one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import roadrank
from roadrank.results import recorded

HERE = Path(__file__).parent


def recipe_for(overrides):
    from roadrank.training import recipe  # it takes seconds to import, and few tests here need it

    return recipe.recipe_for(overrides)


def test_data_format_1():
    tests = roadrank.read(HERE / "data-1.parquet")
    assert tests.ids.tolist() == [f"simulated-0-{number}" for number in range(4)]
    assert tests.outcome.tolist() == [1, 0, 0, -1] and tests.origin == "simulated"
    assert tests.roads.counts.tolist() == [197] * 4 and tests.roads[0][0] == pytest.approx(
        95.343567 + 83.453315j
    )
    np.testing.assert_equal(tests.duration_s, [14.25, 14.45, 7.9, np.nan])
    np.testing.assert_equal(tests.risk_factor, [1.5, 0.7, np.nan, np.nan])
    assert tests.fingerprint == "3c3f6a0f5da35014"  # by which a registered version finds its data


def test_model_format_1_scores_as_it_did_and_knows_its_training_roads():
    tests, ranker = (
        roadrank.read(HERE / "data-1.parquet"),
        roadrank.load(str(HERE / "model-1.onnx")),
    )
    ranking = ranker.rank(tests)
    assert ranking.rows.tolist() == [0, 1, 3, 2]
    assert ranking.risk == pytest.approx([0.55629, 0.42346, 0.19186, 0.06621], abs=1e-4)
    assert ranking.duration_s == pytest.approx([12.816, 12.236, 12.655, 7.886], abs=0.01)
    assert ranker.model.seen.contains(tests.signatures).tolist() == [True, False, True, True]


@pytest.mark.slow
def test_training_can_start_from_model_format_1():
    network = recipe_for(
        [f"init={HERE / 'model-1.onnx'}", "model.width=4", "model.dilations=[1,2]"]
    ).network
    assert (network().stem.weight == network().stem.weight).all()  # random weights would differ


@pytest.mark.slow
@pytest.mark.parametrize("layout", [1, 2])
def test_a_home_folder_lists_orders_promotes_rolls_back_and_resumes_its_sweep(cli, layout):
    """Each has a data set, a study called nightly, and two versions that were promoted in turn."""
    shutil.unpack_archive(HERE / f"home-{layout}.tar.xz", filter="data")
    (data,) = Path(".roadrank/data").glob("*.parquet")

    def on(*arguments, **expected):
        return cli(*arguments, "--model-name", "roadrank-simulated", "--json", **expected)

    assert [version["standing"] for version in on("models", "list").json] == [None, "forced"]
    assert on("prioritize", data).json["model"] == "models:/roadrank-simulated/2"
    assert on("rollback").json["champion"] == "models:/roadrank-simulated/1"
    Path("gate.yaml").write_text("min_roads_of_each_outcome: 5")
    verdict = on("promote", 2, "--gate", "gate.yaml", "--force", "again").json
    assert "out-of-fold predictions" in verdict["basis"] and "file" in [
        check["name"] for check in verdict["checks"]
    ]
    assert [on("rollback").json["champion"] for _ in range(2)] == [
        "models:/roadrank-simulated/1",
        "shipped",
    ]

    sweep = [
        "sweep",
        f"data.path={data}",
        "init=null",
        "model.width=4",
        "model.dilations=[1,2]",
        "sweep.name=nightly",
    ]
    sweep += ["trainer.max_epochs=30", "sweep.trials=3", "sweep.prune=false", "--json"]
    assert "other settings (seed)" in cli(*sweep, "seed=5", code=2).err
    resumed = cli(*sweep)
    assert resumed.json["trials"] == {"complete": 3} and (
        layout == 2 or "resumes with its 2 trials" in resumed.err
    )
    assert cli(*sweep).json == resumed.json


def test_format_3_of_data_and_model_and_results_format_2():
    Path(".roadrank/results").mkdir(parents=True)
    shutil.copy(HERE / "results-2.db", ".roadrank/results/nightly.db")
    for source in (HERE / "data-3.parquet", "results:/nightly"):
        tests = roadrank.read(source)
        assert (tests.min_oob_distance_m[0], tests.max_oob_share[0], len(tests.trajectory[0])) == (
            -0.5,
            0.75,
            480,
        )
        assert tests.fingerprint == "3972f0951decf9a8"
    fast = roadrank.load(str(HERE / "model-3.onnx"))
    slow = fast.with_set_up(name="cps").model
    assert fast.model.score(tests.roads).logit == pytest.approx(
        [0.3199, 0.4786, -0.0664, 0.9747], abs=1e-3
    )
    assert slow.score(tests.roads).logit == pytest.approx(
        [0.1082, 0.2031, -0.2333, 0.5886], abs=1e-3
    )
    out_of_fold = slow.out_of_fold_logit(tests.signatures)
    assert out_of_fold == pytest.approx([np.nan, np.nan, 0.1247, 0.1784], abs=1e-3, nan_ok=True)


@pytest.mark.slow
def test_training_can_start_from_model_format_3():
    overrides = [f"init={HERE / 'model-3.onnx'}", "model.width=4", "model.dilations=[1,2]"]
    assert recipe_for(overrides).network().head_count == 2


def test_a_record_of_results_format_2_is_read_in_place_and_migrated_when_it_grows(cli):
    """It holds 20 results that were added for v1, and 5 passes that `execute` made under v2."""
    shutil.unpack_archive(HERE / "home-2.tar.xz", filter="data")
    file = Path(".roadrank/results/nightly.db")
    released_bytes = file.read_bytes()
    before = roadrank.read("results:/nightly")
    assert before.software.tolist() == ["v1"] * 20 + ["v2"] * 5
    assert before.roads.counts.tolist() == [197] * 25
    assert file.read_bytes() == released_bytes

    condition = ["--software", "v3", "--branch", "fix", "--param", "weather=fog"]
    cli("results", "add", HERE / "data-3.parquet", *condition, "--model-name", "nightly")
    after = roadrank.read("results:/nightly")
    assert after.where({"branch": ""}).fingerprint == before.fingerprint
    assert sum(map(bool, after.where({"weather": "fog"}).trajectory)) == 1


def test_format_4_of_data_and_model_and_results_format_3():
    Path(".roadrank/results").mkdir(parents=True)
    shutil.copy(HERE / "results-3.db", ".roadrank/results/nightly.db")
    for source in (HERE / "data-4.parquet", "results:/nightly"):
        tests = roadrank.read(source).where({"weather": "fog", "branch": "fix"})
        assert tests.fingerprint == "2978d1ce453baba2"
    assert recorded.outputs("nightly", [1, 3]) == {1: "left the lane", 3: ""}

    ranker = roadrank.load(str(HERE / "model-4.onnx"))
    clear = ranker.with_set_up(name="cps").model.score(tests.roads)
    fog = ranker.with_set_up(name="cps", params={"weather": "fog"}).model.score(tests.roads)
    assert clear.logit == pytest.approx([-0.1767, -0.2715, -0.6418, -0.0062], abs=1e-3)
    assert fog.logit == pytest.approx([0.566, 0.5242, 0.1558, 0.766], abs=1e-3)


@pytest.mark.slow
def test_a_study_of_format_3_keeps_its_trials_and_their_standard_errors_and_goes_on(cli):
    """Its three trials were cross-validated on the data set of home-2, and the first is untuned."""
    shutil.unpack_archive(HERE / "home-2.tar.xz", "old", filter="data")
    (data,) = Path("old/.roadrank/data").glob("*.parquet")
    Path(".roadrank/studies/nightly").mkdir(parents=True)
    shutil.copy(HERE / "study-3.db", ".roadrank/studies/nightly/study.db")
    sweep = ["sweep", f"data.path={data}", "init=null", "model.width=4", "model.dilations=[1,2]"]
    sweep += ["trainer.max_epochs=3", "trainer.folds=0", "sweep.name=nightly", "--json"]

    assert "other settings (seed)" in cli(*sweep, "seed=5", code=2).err
    resumed = cli(*sweep, "sweep.trials=4", "sweep.workers=1").json
    assert resumed["trials"] == {"complete": 4}
    report = resumed["sweep"]
    assert report["scored_by"] == "3-fold cross-validation on 120 results"
    assert report["untuned_score"] == pytest.approx(0.606128, abs=1e-6)
    trials = {trial["trial"]: trial for trial in report["best_trials"]}
    assert trials[1]["params"]["trainer.learning_rate"] == pytest.approx(0.00424877)
    assert trials[1]["lead"] == pytest.approx(0.018870, abs=1e-6)
    assert trials[1]["standard_error"] == pytest.approx(0.008164, abs=1e-6)
    assert trials[3]["standard_error"] > 0  # so the new trial has the same blocks
