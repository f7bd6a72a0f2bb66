"""Everything that decides a model apart from its data, checked before any work starts, and fit to send to a worker."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx
import torch

from roadrank.arrays import Bools, Floats, Ints
from roadrank.config.composing import Values, checked, compose_config
from roadrank.config.overrides import key_of
from roadrank.config.schema import Config, TrainerConfig
from roadrank.errors import require
from roadrank.features.base import feature_set, share_weights
from roadrank.networks.base import Network, build
from roadrank.networks.hazard import TRACES, HazardNetwork
from roadrank.ranking.card import Card
from roadrank.ranking.model import Model
from roadrank.registry.refs import PRETRAINED, resolve
from roadrank.system import plugins
from roadrank.system.schemas import validated
from roadrank.text.escaping import split_words
from roadrank.training.callbacks import callbacks_of
from roadrank.training.losses import loss_function

ENSEMBLE = "roadrank.networks.ensemble.Ensemble"
HAZARD = "roadrank.networks.hazard.HazardNetwork"
_DECISIVE = ("features", "model", "loss", "trainer", "callbacks", "tutor", "seed")

Weights = dict[str, Floats]


@dataclass(frozen=True)
class Recipe:
    values: Values
    experiment: str = "default"
    init: str | None = None  # the model that gave the starting weights
    init_card: Card | None = None  # with its list of training roads
    weights: Weights | None = None
    members: tuple["Recipe", ...] = ()  # of an ensemble
    note: str | None = None  # something about it that the user may not expect

    @cached_property
    def config(self) -> Config:
        return checked(self.values)

    @cached_property
    def trainer(self) -> TrainerConfig:
        return validated(TrainerConfig, self.values["trainer"], "trainer.")

    @property
    def title(self) -> str:
        return f"{self.experiment} {self.config.model['_target_'].rpartition('.')[2]} seed {self.config.seed}"

    @property
    def settings(self) -> Values:
        """Without paths, since a model file that holds them travels."""
        init = (
            self.init
            if not self.init or self.init.startswith("models:")
            else re.split(r"[\\/]", self.init)[-1]
        )
        members = {"members": [member.settings for member in self.members]} if self.members else {}
        return {key: self.values[key] for key in _DECISIVE} | {"init": init} | members

    @property
    def weights_digest(self) -> str:
        arrays = [
            array.tobytes()
            for part in (self, *self.members)
            for array in (part.weights or {}).values()
        ]
        return hashlib.sha256(b"".join(arrays)).hexdigest()[:16]

    @property
    def digest(self) -> str:
        """Of the settings, the starting weights and the code."""
        parts = [
            self.settings,
            self.config.data.split_by,
            self.weights_digest,
            plugins.code_digest(self.settings),
        ]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]

    def changed(self, **groups: Values) -> "Recipe":
        return replace(
            self,
            values=self.values | {name: self.values[name] | new for name, new in groups.items()},
        )

    def inherited(self) -> tuple[Floats, Bools, Ints]:
        """The signatures and outcomes that the starting weights have seen, and under which of their drivers."""
        card = self.init_card or Card({}, {}, 0)
        parts = [
            (card.seen_signatures, card.seen_failed, card.seen_head),
            *(own.inherited() for own in self.members),
        ]
        signatures, failed, driver = map(np.concatenate, zip(*parts, strict=True))
        return signatures, failed, driver

    def network(self) -> Network:
        network = build(self.config.model, feature_set(self.config.features))
        if given := self.weights:
            for name, module in network.named_modules():
                if (
                    isinstance(module, HazardNetwork)
                    and (bias := given.get(f"{name}.head.bias".lstrip("."))) is not None
                ):
                    module.keep_heads([0] * (len(bias) - TRACES))
            own = network.state_dict()
            shared = {name: torch.tensor(given[name]) for name in own if name in given}
            # Model format 1 has no weight for corners, and a file may have one for all of its heads.
            corners = {name for name in own if name.endswith("corner_weight")}
            shared |= {name: shared[name].expand_as(own[name]) for name in corners & shared.keys()}
            fits = all(name in given or name in corners for name, _ in network.named_parameters())
            fits &= all(own[name].shape == weight.shape for name, weight in shared.items())
            require(fits, f"the weights of {self.init} do not fit this version of its network")
            network.load_state_dict(shared, strict=False)
        return network


def recipe_for(overrides: Sequence[str]) -> Recipe:
    chosen = {key_of(override): override.partition("=")[2].strip("'\"") for override in overrides}
    recipe = Recipe(compose_config(overrides), chosen.get("experiment", "default"))
    callbacks_of(recipe.config.callbacks, recipe.trainer)
    if recipe.config.model.get("_target_") == ENSEMBLE:
        shared = [
            override for override in overrides if not re.match(r"model(\.|$)", key_of(override))
        ]
        entries = enumerate(recipe.config.model["members"])
        return ensemble_of(
            recipe, [_member(recipe, shared, str(entry), number) for number, entry in entries]
        )
    recipe = _with_init(recipe)
    from_scratch = recipe.config.model.get("_target_") == HAZARD and not (
        recipe.weights or recipe.config.tutor.roads
    )
    if from_scratch and "sweep" not in chosen:  # its usual space is that of fine-tuning
        recipe = replace(recipe, values=compose_config([*overrides, "sweep=scratch"]))
    loss_function(recipe.config.loss)
    recipe.network()
    fits = recipe.config.model["_target_"] == HAZARD and "step_m" in recipe.config.features
    require(
        fits or not recipe.config.tutor.roads,
        "pre-training needs model=hazard and features=curvature",
    )
    return recipe


def ensemble_of(base: Recipe, members: Sequence[Recipe]) -> Recipe:
    require(bool(members), "an ensemble needs model.members")
    features = members[0].config.features
    for other in (member.config.features for member in members):
        require(
            share_weights(other, features),
            f"members must share their features, unlike {features} and {other}",
        )
        features = other | features
    members = [member.changed(features=features) for member in members]
    model = {"_target_": ENSEMBLE, "members": [member.config.model for member in members]}
    return Recipe(
        base.values | {"features": features, "model": model},
        base.experiment,
        members=tuple(members),
    )


def _member(ensemble: Recipe, shared: list[str], entry: str, number: int) -> Recipe:
    if "=" not in entry or entry.endswith(".onnx"):
        member = _starting_from(ensemble, entry).changed(
            trainer={"max_epochs": 0}, tutor={"roads": 0}
        )
        assert member.init_card is not None
        for target in plugins.targets(member.init_card.network):
            plugins.find(target, Network)  # the file names this code, and the user did not
        own = {"features": member.init_card.features, "model": member.init_card.network}
        return replace(member, values=member.values | own)
    overrides = split_words(entry)
    named = any(
        key_of(override) == "model" and override != "model=ensemble" for override in overrides
    )
    require(named, f"the member {entry!r} must name one architecture, as in model=lstm")
    # An experiment's `members` belong to the ensemble, and would otherwise land on the member's network.
    dropped = (
        ["~model.members"] if "members" in compose_config([*shared, *overrides])["model"] else []
    )
    return recipe_for([*shared, f"seed={ensemble.config.seed + number}", *overrides, *dropped])


def _with_init(recipe: Recipe) -> Recipe:
    config = recipe.config
    if config.init is None or (config.init == "auto" and config.model.get("_target_") != HAZARD):
        return recipe
    started = _starting_from(recipe, PRETRAINED if config.init == "auto" else config.init)
    assert started.init_card is not None
    features, network, misfit = started.init_card.features, started.init_card.network, None
    if not share_weights(features, config.features):
        misfit = f"{started.init} takes other features: {features}"
    elif network | {"dropout": None} != config.model | {
        "dropout": None
    }:  # the right shape can mean something else
        misfit = f"the weights of {started.init} are for another network: {network}"
    require(not misfit or config.init == "auto", str(misfit))
    advice = "That takes more epochs, which experiment=scratch gives; tutor.roads pre-trains this network"
    return (
        replace(recipe, note=f"Starting from random weights, since {misfit}. {advice}")
        if misfit
        else started
    )


def _starting_from(recipe: Recipe, ref: str) -> Recipe:
    model = Model.load(resolve(ref, recipe.config.model_name))
    tensors = onnx.load_from_string(model.onnx_bytes).graph.initializer
    named = {t.name.removeprefix("network."): t for t in tensors if t.name.startswith("network.")}
    weights = {name: onnx.numpy_helper.to_array(named[name]) for name in sorted(named)}
    return replace(recipe, init=model.label, init_card=model.card, weights=weights)
