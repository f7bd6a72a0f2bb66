"""A recipe: all that decides a model apart from its data.

It is checked before any work starts, and can be sent to a worker.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PureWindowsPath

import numpy as np

from roadrank.arrays import Bools
from roadrank.config.composing import Values, checked, compose_config
from roadrank.config.overrides import key_of
from roadrank.config.schema import Config, TrainerConfig
from roadrank.errors import UserError, require
from roadrank.features.base import feature_set, share_weights
from roadrank.networks.base import Network, build
from roadrank.ranking.card import Card
from roadrank.ranking.model import Model
from roadrank.registry.refs import PRETRAINED, resolve
from roadrank.results.testset import TestSet
from roadrank.system import plugins
from roadrank.system.schemas import validated
from roadrank.text.escaping import split_words
from roadrank.training.callbacks import callbacks_of
from roadrank.training.losses import loss_function
from roadrank.training.weights import Weights, load_weights, read_weights

ENSEMBLE = "roadrank.networks.ensemble.Ensemble"
HAZARD = "roadrank.networks.hazard.HazardNetwork"
# The parts of the config that change the trained network.
_MODEL_SETTINGS = ("features", "model", "loss", "trainer", "callbacks", "tutor", "seed")


@dataclass(frozen=True)
class Recipe:
    values: Values  # the composed config
    experiment: str = "default"
    init: str | None = None  # the label of the model that gave the starting weights
    init_card: Card | None = None  # that model's card, which lists its training results
    weights: Weights | None = None  # the starting weights; None for random ones
    members: tuple["Recipe", ...] = ()  # of an ensemble
    note: str | None = None  # a warning for the user, about something that they may not expect

    @cached_property
    def config(self) -> Config:
        return checked(self.values)

    @cached_property
    def trainer(self) -> TrainerConfig:
        return validated(TrainerConfig, self.values["trainer"], "trainer.")

    @property
    def is_dry_run(self) -> bool:
        return bool(self.config.trainer.get("fast_dev_run"))

    @property
    def title(self) -> str:
        class_name = self.config.model["_target_"].rpartition(".")[-1]
        return f"{self.experiment} {class_name} seed {self.config.seed}"

    @property
    def settings(self) -> Values:
        """What decides the network. It names no folder, since model files store it and travel."""
        settings = {key: self.values[key] for key in _MODEL_SETTINGS}
        settings["init"] = self.init
        if self.init and not self.init.startswith("models:"):
            settings["init"] = PureWindowsPath(self.init).name  # splits at both kinds of slash
        if self.members:
            settings["members"] = [member.settings for member in self.members]
        return settings

    @property
    def weights_digest(self) -> str:
        digest = hashlib.sha256()
        for recipe in (self, *self.members):
            for array in (recipe.weights or {}).values():
                digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    @property
    def digest(self) -> str:
        """Identifies the settings, the starting weights, and the code of roadrank and plug-ins."""
        parts = [
            self.settings,
            self.config.data.split_by,
            self.weights_digest,
            plugins.code_digest(self.settings),
        ]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def init_cards(self) -> list[Card]:
        """The cards of all the models that gave starting weights, to it or to its members."""
        cards = [self.init_card] if self.init_card else []
        for member in self.members:
            cards += member.init_cards
        return cards

    def has_seen(self, results: TestSet) -> Bools:
        """Which results are on a road that shaped the starting weights, or on a near-twin."""
        seen = np.zeros(len(results), bool)
        for card in self.init_cards:
            seen |= results.families.near_signatures(card.seen_signatures)
        return seen

    def changed(self, **groups: Values) -> "Recipe":
        """With some keys of these config groups replaced."""
        updated = {name: self.values[name] | changes for name, changes in groups.items()}
        return replace(self, values=self.values | updated)

    def for_generated_roads(self, trainer: Values) -> "Recipe":
        """For a stage before or after the fit on results, with these trainer settings.

        It runs all its epochs, with no callback but the checkpoint to resume from.
        """
        whole_run = {"schedule": "one_cycle", "average_from_epoch": None, "patience": None}
        switched_off = {name: None for name in self.config.callbacks if name != "checkpoint"}
        return self.changed(trainer=whole_run | trainer, callbacks=switched_off)

    def network(self) -> Network:
        """A new network, with the starting weights."""
        network = build(self.config.model, feature_set(self.config.features))
        if self.weights:
            load_weights(network, self.weights, self.init)
        return network


def recipe_for(overrides: Sequence[str]) -> Recipe:
    """Composes Hydra overrides into a recipe, or raises a UserError that says what is wrong."""
    given = {key_of(override): _value_of(override) for override in overrides}
    recipe = Recipe(compose_config(overrides), given.get("experiment", "default"))
    callbacks_of(recipe.config.callbacks, recipe.trainer)  # built only to check them
    network_class = recipe.config.model.get("_target_")
    require(
        network_class == HAZARD or not recipe.trainer.distillation_roads,
        "trainer.distillation_roads needs model=hazard",
    )
    if network_class == ENSEMBLE:
        return ensemble_of(recipe, _members(recipe, overrides))

    recipe = _with_starting_weights(recipe)
    pretrains = bool(recipe.config.tutor.roads)
    if network_class == HAZARD and not recipe.weights and not pretrains and "sweep" not in given:
        # This network's default search space suits only fine-tuning.
        recipe = replace(recipe, values=compose_config([*overrides, "sweep=scratch"]))
    # These too are built only to check them.
    loss_function(recipe.config.loss)
    recipe.network()
    if pretrains:
        require(
            network_class == HAZARD and "step_m" in recipe.config.features,
            "pre-training needs model=hazard and features=curvature",
        )
        require(
            recipe.config.tutor.epochs > 0,
            "tutor.roads asks for pre-training, so it needs tutor.epochs too, as in tutor.epochs=4",
        )
    return recipe


def ensemble_of(base: Recipe, members: Sequence[Recipe]) -> Recipe:
    require(bool(members), "an ensemble needs model.members")
    features = members[0].config.features
    for member in members:
        member_features = member.config.features
        require(
            share_weights(member_features, features),
            f"members must share their features, unlike {features} and {member_features}",
        )
        features = member_features | features
    members = [member.changed(features=features) for member in members]
    model = {"_target_": ENSEMBLE, "members": [member.config.model for member in members]}
    values = base.values | {"features": features, "model": model}
    return Recipe(values, base.experiment, members=tuple(members))


def _value_of(override: str) -> str:
    _, _, value = override.partition("=")
    return value.strip("'\"")


def _members(ensemble: Recipe, overrides: Sequence[str]) -> list[Recipe]:
    """Each entry of `model.members` is a model reference, or the overrides of a new network."""
    shared = [override for override in overrides if key_of(override).split(".")[0] != "model"]
    members = []
    for index, entry in enumerate(map(str, ensemble.config.model["members"])):
        if "=" not in entry or entry.endswith(".onnx"):
            members.append(_existing_member(ensemble, entry))
        else:
            members.append(_new_member(shared, entry, seed=ensemble.config.seed + index))
    return members


def _existing_member(ensemble: Recipe, ref: str) -> Recipe:
    """A model that joins as it is, without training."""
    model = _load(ref, ensemble)
    for target in plugins.targets(model.card.network):
        # The file names this code, not the user, so it must be ours or in the plug-in folder.
        plugins.find(target, Network)
    member = _starting_from(ensemble, model).changed(trainer={"max_epochs": 0}, tutor={"roads": 0})
    architecture = {"features": model.card.features, "model": model.card.network}
    return replace(member, values=member.values | architecture)


def _new_member(shared: list[str], entry: str, seed: int) -> Recipe:
    overrides = split_words(entry)
    names_architecture = any(
        key_of(override) == "model" and override != "model=ensemble" for override in overrides
    )
    require(
        names_architecture, f"the member {entry!r} must name one architecture, as in model=lstm"
    )
    if "members" in compose_config([*shared, *overrides])["model"]:
        # An experiment's `members` belong to the ensemble, not to this member's network.
        overrides = [*overrides, "~model.members"]
    return recipe_for([*shared, f"seed={seed}", *overrides])


def _with_starting_weights(recipe: Recipe) -> Recipe:
    """Follows `init`. Weights that do not fit are an error only if the user named them."""
    init = recipe.config.init
    automatic = init == "auto"
    if init is None or (automatic and recipe.config.model.get("_target_") != HAZARD):
        return recipe
    model = _load(PRETRAINED if automatic else init, recipe)
    misfit = _misfit(model, recipe.config)
    if misfit is None:
        return _starting_from(recipe, model)
    if not automatic:
        raise UserError(misfit)
    note = (
        f"Starting from random weights, since {misfit}. That takes more epochs, which "
        "experiment=scratch gives; tutor.roads pre-trains this network"
    )
    return replace(recipe, note=note)


def _misfit(model: Model, config: Config) -> str | None:
    """Why the model's weights cannot start this config's network, if they cannot."""
    card = model.card
    if not share_weights(card.features, config.features):
        return f"{model.label} takes other features: {card.features}"
    # Settings are compared, because weights of the right shape can still mean something else.
    ignored = {"dropout": None}
    if card.network | ignored != config.model | ignored:
        return f"the weights of {model.label} are for another network: {card.network}"
    return None


def _load(ref: str, recipe: Recipe) -> Model:
    return Model.load(resolve(ref, recipe.config.model_name))


def _starting_from(recipe: Recipe, model: Model) -> Recipe:
    weights = read_weights(model.onnx_bytes)
    return replace(recipe, init=model.label, init_card=model.card, weights=weights)
