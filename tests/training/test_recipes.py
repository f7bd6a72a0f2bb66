import itertools
import json

import numpy as np
import optuna
import pytest
import torch
from helpers import wavy

from roadrank import UserError
from roadrank.config.composing import compose_config, flattened
from roadrank.config.overrides import literal
from roadrank.features.base import feature_set
from roadrank.roads.geometry import Roads
from roadrank.system.places import CONF_DIR
from roadrank.training.data import Dataset, Examples
from roadrank.training.fitting import Tracking, predict
from roadrank.training.losses import CrossEntropy, Focal, Pairwise
from roadrank.training.pipeline import train
from roadrank.training.recipe import recipe_for
from roadrank.tuning.space import as_overrides, suggest

CPU = torch.device("cpu")


def options(group):
    return sorted(path.stem for path in (CONF_DIR / group).glob("*.yaml"))


@pytest.mark.parametrize("experiment", options("experiment"))
def test_every_experiment_composes(experiment):
    assert list(recipe_for([f"experiment={experiment}"]).network().parameters())


@pytest.mark.parametrize("sweep", options("sweep"))
@pytest.mark.slow
def test_both_ends_of_every_search_space_compose(sweep):
    base = [f"sweep={sweep}"] + (
        [f"model={sweep}", "features=itep4sdc"] if sweep in options("model") else []
    )
    space, example = compose_config(base)["sweep"]["space"], optuna.create_study().ask()
    suggest(example, space)
    for end in (0, -1):
        params = {
            k: (getattr(d, "choices", None) or (d.low, d.high))[end]
            for k, d in example.distributions.items()
        }
        composed = flattened(recipe_for([*base, *as_overrides(space, params)]).values)
        settings = {key: json.dumps(value) for key, value in params.items() if "." in key}
        assert settings and settings == {key: composed[key] for key in settings}


@pytest.mark.parametrize(
    ("model", "features"), list(itertools.product(options("model"), options("features")))
)
def test_a_combination_is_refused_at_once_or_scores_a_road_alike_in_any_batch(model, features):
    overrides = [f"model={model}", f"features={features}"]
    if model == "se_resnet" and features in ("curvature", "rte4sdc"):
        with pytest.raises(UserError, match="every road needs as many"):
            recipe_for(overrides)
        return
    recipe = recipe_for(overrides)
    network, roads = recipe.network(), Roads.of([wavy(60), wavy(300, 30), wavy(8)])
    examples = Examples.of(roads, feature_set(recipe.config.features), CPU)
    alone = [predict(network, examples, np.array([row]))[0] for row in range(3)]
    assert predict(network, examples, np.arange(3)) == pytest.approx(alone, abs=2e-3)


@pytest.mark.parametrize(
    "experiment", ["itep4sdc", "kseresnet", "roadfury", "rte4sdc", "eaglesemble"]
)
@pytest.mark.slow
def test_a_published_recipe_trains_exports_serves_any_length_and_starts_another(
    experiment, results, tmp_path
):
    overrides = [
        f"experiment={experiment}",
        "trainer.max_epochs=1",
        "trainer.folds=0",
        "trainer.precision=32-true",
    ]
    if experiment == "eaglesemble":
        overrides.append(
            "model.members=['model=transformer model.layers=1','model=lstm model.cells=8']"
        )
    elif experiment in ("roadfury", "rte4sdc"):
        overrides.append("model.layers=1")
    dataset = Dataset(results.take(np.arange(60)), "geometry")
    model = train(recipe_for(overrides), dataset, Tracking("test"))
    assert np.isfinite(
        model.score(Roads.of([wavy(3), wavy(150), wavy(20_000, spacing_m=4)])).logit
    ).all()

    (tmp_path / "first.onnx").write_bytes(model.onnx_bytes)
    if experiment != "eaglesemble":
        network = recipe_for([*overrides, "init=first.onnx"]).network()
        logit = predict(network, dataset.examples(model.card.features, CPU), np.arange(60))
        intercept, slope = model.head.calibration
        assert model.score(dataset.results.roads).logit == pytest.approx(
            intercept + slope * logit, abs=2e-3
        )
    assert len(model.card.seen_failed) == dataset.splits.development.sum()


def test_roadfury_has_its_published_size():
    weights = sum(
        weight.numel() for weight in recipe_for(["experiment=roadfury"]).network().parameters()
    )
    assert weights == pytest.approx(829_000, rel=0.002)


def test_losses():
    logit, failed = torch.tensor([2.0, 0.0]), torch.tensor([1.0, 0.0])
    assert Focal(gamma=0)(logit, failed) == pytest.approx(CrossEntropy()(logit, failed).item())
    assert Focal()(logit, failed) == pytest.approx(
        (0.1192**2 * 0.1269 + 0.25 * 0.6931) / 2, rel=1e-3
    )
    assert (
        Pairwise(1)(logit, failed) == pytest.approx(0.1269, rel=1e-3)
        and Pairwise(1)(logit, failed * 0) == 0
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("trainer.max_epoch=5", "nearest is 'trainer.max_epochs'"),
        ("learning_rate=1", "nearest is 'trainer.learning_rate'"),
        ("experimnt=roadfury", "nearest is 'experiment'"),
        ("model=lsmt", "choose from ensemble, hazard, lstm"),
        ("sweep=architecture", "no sweep 'architecture'; choose from architectures"),
        ("sweep.name=a/b", "sweep.name is 'a/b': it names a folder"),
        ("tutor.roads=100", "needs tutor.epochs"),
        ("results.json", "overrides are KEY=VALUE"),
        ("trainer.max_epochs=many", "trainer.max_epochs is 'many'"),
        ("sweep.trials=many", "sweep.trials: Value 'many'"),
        ("sweep.trials=0", "sweep.trials is 0: it should be greater than 0"),
        ("+data.pth=a", "no setting 'data.pth'"),
        ("seed=1,2", "add --multirun"),
        ("callbacks=none trainer.patience=3", "needs EarlyStopping"),
        ("loss._target_=nowhere.Loss", "loss: .*nowhere"),
        ("trainer.refit=true trainer.folds=0", "needs trainer.folds"),
        ("model=transformer model.heads=5", "divide among 5 heads"),
        ("init=shipped model.width=16", "for another network"),
        ("init=shipped model.dilations=[1,2,4,8,2]", "for another network"),
        ("init=shipped features=roadfury", "takes other features"),
        ("experiment=pretrain model=lstm", "needs model=hazard"),
        (
            "model=ensemble features=itep4sdc model.members=[shipped,'model=lstm']",
            "share their features",
        ),
    ],
)
def test_a_mistake_is_refused_with_its_reason(overrides, message):
    with pytest.raises(UserError, match=message):
        recipe_for(overrides.split(" "))


@pytest.mark.parametrize(
    "path", ["my results, (2).json", "it's", "a${b}", "back\\", "é=[1]", "c:\\a\\'b"]
)
def test_any_path_survives_as_an_override(path):
    assert compose_config([f"data.path={literal([path])}"])["data"]["path"] == [path]
