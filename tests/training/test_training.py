import gc
import weakref
from dataclasses import replace
from pathlib import Path

import mlflow.onnx
import numpy as np
import pytest
import torch
from helpers import Client, cases, serve_command, write_files

import roadrank
from roadrank import UserError
from roadrank.features.curvature import Curvature
from roadrank.networks.base import Network
from roadrank.ranking.card import Card
from roadrank.registry.versions import Registry
from roadrank.roads.splits import folds, split
from roadrank.training import hardware
from roadrank.training.data import Dataset
from roadrank.training.export import export
from roadrank.training.fitting import Tracking, fit, predict
from roadrank.training.pipeline import train
from roadrank.training.recipe import recipe_for

pytestmark = pytest.mark.slow

SMALL = [
    "model=transformer",
    "model.width=8",
    "model.layers=1",
    "model.feed_forward=8",
    "trainer.max_epochs=4",
]
ROWS, VALIDATION = np.arange(100), np.arange(100, 160)
ACCELERATORS = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]

FEATURES = """
import numpy as np
from roadrank.features.base import FeatureSet
from roadrank.features.base import Steps


class Length(FeatureSet):
    channels, fixed_steps = 2, 1

    def __call__(self, traced):
        length = traced.length_m / 100
        values = np.stack([np.ones_like(length), length], dtype=np.float32)
        return Steps(values, np.ones(len(length), int))
"""
NETWORK = """
from torch import nn
from roadrank.networks.base import Network
from roadrank.networks.base import padded


class Line(Network):
    def __init__(self, features):
        super().__init__()
        self.line = nn.Linear(features.channels - 1, 1)

    def forward(self, steps, places):
        return {"logit": self.line(padded(steps, places)[0]).sum((1, 2))}
"""


@pytest.fixture(scope="module")
def dataset(results):
    return Dataset(results.take(np.arange(160)), "geometry")


def weights(overrides, dataset, tracking=None):
    network = fit(recipe_for(overrides), dataset, ROWS, VALIDATION, tracking or Tracking("test"))
    return torch.cat([weight.detach().flatten() for weight in network.parameters()])


@pytest.mark.parametrize("accelerator", ACCELERATORS)
@pytest.mark.parametrize(
    "callback", ["trainer.average_from_epoch=2", "trainer.patience=3", "trainer.patience=null"]
)
def test_training_repeats_and_resumes_exactly(accelerator, callback, dataset, tmp_path):
    overrides, reported = [*SMALL, callback, f"trainer.accelerator={accelerator}"], []

    def interrupt_once(epoch, _):
        reported.append(epoch)
        if reported == [1, 2, 3]:
            raise RuntimeError("power cut")

    with pytest.raises(RuntimeError, match="power cut"):
        weights(overrides, dataset, Tracking("test", tmp_path, report=interrupt_once))
    resumed = weights(overrides, dataset, Tracking("test", tmp_path, report=interrupt_once))
    assert reported == [1, 2, 3, 3, 4] and resumed.device.type == accelerator
    assert torch.equal(resumed, weights(overrides, dataset))
    assert not torch.equal(resumed, weights([*overrides, "seed=1"], dataset))


@pytest.mark.parametrize("accelerator", ACCELERATORS)
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_the_default_network_learns_in_either_precision(accelerator, precision, dataset):
    losses = []
    overrides = [
        f"trainer.accelerator={accelerator}",
        f"trainer.precision={precision}",
        "trainer.max_epochs=5",
    ]
    weights(
        overrides,
        dataset,
        Tracking("test", report=lambda _, metrics: losses.append(metrics["train_loss"])),
    )
    assert losses[-1] < losses[0]


def test_weight_averaging_gives_the_mean_of_the_last_epochs(dataset):
    steady = [*SMALL, "trainer.schedule=constant"]
    third, fourth = (weights([*steady, f"trainer.max_epochs={count}"], dataset) for count in (3, 4))
    torch.testing.assert_close(
        weights([*steady, "trainer.average_from_epoch=3"], dataset), (third + fourth) / 2
    )


def test_early_stopping_keeps_the_best_epoch(dataset):
    losses, recipe = (
        [],
        recipe_for(
            [*SMALL, "trainer.max_epochs=200", "trainer.patience=2", "trainer.learning_rate=0.05"]
        ),
    )
    tracking = Tracking("test", report=lambda _, metrics: losses.append(metrics["validation_loss"]))
    network = fit(recipe, dataset, ROWS, VALIDATION, tracking)
    logit = predict(
        network,
        dataset.examples(recipe.config.features, next(network.parameters()).device),
        VALIDATION,
    )
    assert np.argmin(losses) == len(losses) - 3
    assert np.logaddexp(
        0, np.where(dataset.results.failed[VALIDATION], -logit, logit)
    ).mean() == pytest.approx(min(losses))


def test_pre_training_is_a_command_whose_weights_start_a_model(cli, dataset):
    small = ["pretrain", "model.width=8", "data.simulated_tests=100"]
    before = cli(*small, "tutor.roads=0", "--out", "before.onnx").out.strip()
    after = cli(*small, "tutor.roads=500", "tutor.epochs=3", "--out", "after.onnx").out.strip()
    assert roadrank.load(after).model.simulated
    roads = dataset.results.roads
    untaught, taught, shipped = (
        roadrank.load(ref).model.score(roads).auxiliary_outputs
        for ref in (before, after, "shipped")
    )

    def agreement(outputs):
        """With the shipped model's auxiliary outputs, which only pre-training teaches."""
        pairs = zip(outputs.T, shipped.T, strict=True)
        return np.mean([np.corrcoef(pair)[0, 1] if np.ptp(pair[0]) else 0 for pair in pairs])

    assert agreement(taught) > agreement(untaught) + 0.05
    assert recipe_for(["model.width=8", f"init={after}"]).weights


def test_no_held_out_outcome_reaches_a_network(results):
    """Inverts the outcomes of the held-out roads, and checks that their scores do not change."""

    def trained(rows, *overrides):
        flipped = Dataset(replace(few, outcome=few.outcome ^ rows), "geometry")
        recipe = recipe_for(["trainer.max_epochs=2", *overrides])
        return train(recipe, flipped, Tracking("test"))

    def outputs(model):
        scores = model.score(few.roads)
        return np.column_stack([scores.logit, scores.auxiliary_outputs])

    few = results.take(np.arange(200))
    none, test, first_fold = np.zeros(200, bool), split(few).test, folds(few, 2, seed=0) == 0
    plain, without_folds = (outputs(trained(rows, "trainer.folds=0")) for rows in (none, test))
    assert (plain == without_folds).all()
    assert (plain != outputs(trained(split(few).train, "trainer.folds=0"))).any()
    stopping = ["trainer.folds=2", "trainer.patience=1", "trainer.refit=true"]
    plain, flipped = (trained(rows, *stopping) for rows in (none, first_fold))
    logits = [
        model.seen.means(few.signatures, model.card.seen_out_of_fold) for model in (plain, flipped)
    ]
    assert (logits[0] == logits[1])[first_fold].all() and (logits[0] != logits[1])[
        ~first_fold
    ].any()


def test_an_export_with_a_frozen_length_is_refused():
    class Frozen(Network):
        def forward(self, steps, places):
            longest = (
                52 if torch.onnx.is_in_onnx_export() else places.shape[1]
            )  # that of the example
            return {"logit": steps[2][places].sum(1) / longest}

    card = Card({"_target_": f"{Curvature.__module__}.Curvature"}, {}, 1)
    with pytest.raises(UserError, match=r"export is refused.*differ in logit"):
        export(Frozen(), card)


def test_train_logs_registers_refits_and_combines(cli, results_file):
    common = [f"data.path={results_file}", "trainer.max_epochs=2", "--json"]
    first = cli("train", *common, "trainer.folds=0").json
    registry = Registry()
    version = registry.get("challenger")
    run = registry.client.get_run(version.run_id)
    assert run.info.status == "FINISHED" and run.data.params["trainer.max_epochs"] == "2"
    assert run.data.metrics["test_auc"] == first["test_auc"]
    assert len(registry.client.get_metric_history(version.run_id, "train_loss")) == 2
    assert {file.path for file in registry.client.list_artifacts(version.run_id)} == {
        "config.yaml",
        "model",
    }
    assert mlflow.onnx.load_model(
        registry.client.get_model_version("roadrank", "1").source
    ).graph.node
    assert not list(Path(".roadrank/checkpoints").glob("*/"))

    refit = cli("train", *common, "trainer.refit=true", "trainer.folds=2").json
    signatures = roadrank.read(results_file).signatures
    assert "cross_validated_auc" in refit and "test_auc" not in refit
    assert roadrank.load(refit["model"]).model.seen.contains(signatures).all()

    both = cli(
        "train",
        *common,
        "trainer.folds=0",
        "model=ensemble",
        f"model.members=['{first['model']}',shipped]",
    ).json
    models = [roadrank.load(ref).model for ref in (both["model"], first["model"], "shipped")]
    assert all(models[0].seen.contains(member.card.seen_signatures).all() for member in models[1:])
    roads = roadrank.read(results_file).roads
    logits = [
        (model.score(roads).logit - model.head.calibration[0]) / model.head.calibration[1]
        for model in models
    ]
    mean, *members = 1 / (1 + np.exp(-np.array(logits)))
    assert mean == pytest.approx(np.mean(members, 0), abs=1e-4)


def test_divergence_and_one_sided_data_are_clear_errors(cli, results_file):
    assert (
        "lower trainer.learning_rate"
        in cli("train", f"data.path={results_file}", "trainer.learning_rate=1e12", code=2).err
    )
    assert "training needs both" in cli("train", "data.simulated_tests=3", code=2).err


def test_a_users_own_features_and_network_go_with_the_exported_tool(
    cli, results_file, results, tmp_path
):
    groups = {
        "features/length.yaml": "_target_: own.Length",
        "model/line.yaml": "_target_: line.Line",
    }
    write_files("plugins", groups | {"own.py": FEATURES, "line.py": NETWORK})
    cli("train", f"data.path={results_file}", "features=length", "model=line", "trainer.folds=0")
    cli("models", "export", "tool", "--model", 1, "--name", "My Tool")
    dockerfile = Path("tool/Dockerfile").read_text()
    assert 'ARG MODEL="models/roadrank-1.onnx"' in dockerfile and 'ARG NAME="My Tool"' in dockerfile
    assert (
        "MIT" in Path("tool/LICENSE.md").read_text()
        and "grpcio==" in Path("tool/serving/requirements.txt").read_text()
    )
    assert "not an empty folder" in cli("models", "export", "tool", code=2).err
    Path("plugins/own.py").write_text(FEATURES + NETWORK)
    assert "imports torch" in cli("models", "export", "other", "--model", 1, code=2).err

    suite = results.take(np.arange(0, 40, 2))
    as_in_the_image = {
        "PYTHONPATH": "src",
        "ROADRANK_PLUGINS": "models",
        "ROADRANK_MODEL": "models/roadrank-1.onnx",
    }
    with serve_command(
        cwd=tmp_path / "tool", env=as_in_the_image | {"ROADRANK_TOOL_NAME": "My Tool"}
    ) as child:
        client = Client(child.address)
        assert client.name() == "My Tool"
        assert client.ask(cases(suite)) == roadrank.load("models:/roadrank/1").rank(suite).ids


def test_training_frees_its_features_without_a_garbage_collection(results):
    recipe = recipe_for(["trainer.max_epochs=1", "trainer.folds=0"])
    dataset = Dataset(results.take(np.arange(200)), "geometry")
    examples = dataset.examples(recipe.config.features, hardware.device(recipe.trainer))
    features = weakref.ref(examples.values)
    del examples
    gc.disable()
    try:
        train(recipe, dataset, Tracking("test"))
        assert features() is None
    finally:
        gc.enable()
