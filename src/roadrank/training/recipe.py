"""Everything that decides a model apart from its data, checked before any work starts, and fit to send to a worker."""

import hashlib
import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
import torch

from roadrank.arrays import Bools, Floats
from roadrank.features.base import feature_set, share_weights
from roadrank.features.curvature import Curvature
from roadrank.networks.base import Network, build
from roadrank.networks.hazard import HazardNetwork
from roadrank.ranking.card import Card
from roadrank.ranking.model import Model
from roadrank.registry.location import check_name
from roadrank.registry.refs import PRETRAINED, SHIPPED, resolve
from roadrank.roads.identity import SIGNATURE_SIZE
from roadrank.training.config import Config, TrainerSettings, TutorSettings, compose_config, key_of, require, settings
from roadrank.training.losses import loss_function

ENSEMBLE = "roadrank.networks.ensemble.Ensemble"


@dataclass(frozen=True)
class Start:
    """Another model's weights, and with them its list of training roads."""

    label: str
    card: Card
    weights: dict[str, Floats]

    @classmethod
    def of(cls, ref: str) -> "Start":
        model = Model.load(resolve(ref))
        tensors = onnx.load_from_string(model.onnx_bytes).graph.initializer
        named = {t.name.removeprefix("network."): t for t in tensors if t.name.startswith("network.")}
        return cls(model.label, model.card, {name: onnx.numpy_helper.to_array(named[name]) for name in sorted(named)})


@dataclass(frozen=True)
class Recipe:
    config: Config
    trainer: TrainerSettings
    tutor: TutorSettings
    start: Start | None = None
    members: tuple["Recipe", ...] = ()  # of an ensemble

    @property
    def seed(self) -> int:
        return int(self.config["seed"])

    @property
    def digest(self) -> str:
        weights = self.start.weights.values() if self.start else ()
        parts = [json.dumps(self.config, sort_keys=True).encode(), *(array.tobytes() for array in weights)]
        return hashlib.sha256(b"".join(parts + [member.digest.encode() for member in self.members])).hexdigest()[:16]

    def inherited(self) -> tuple[Floats, Bools]:
        """The signatures and outcomes that the starting weights have seen."""
        parts = [(np.zeros((0, SIGNATURE_SIZE), np.float32), np.zeros(0, bool))]
        parts += [(self.start.card.seen_signatures, self.start.card.seen_failed)] if self.start else []
        signatures, failed = zip(*parts, *(member.inherited() for member in self.members), strict=True)
        return np.concatenate(signatures), np.concatenate(failed)

    def network(self) -> Network:
        network = build(self.config["model"], feature_set(self.config["features"]))
        if self.start:
            own, given = network.state_dict(), self.start.weights
            shared = {name: torch.tensor(given[name]) for name in own if name in given}
            fits = all(name in given for name, _ in network.named_parameters() if name != "corner_weight")
            fits &= all(own[name].shape == weight.shape for name, weight in shared.items())
            require(fits, f"the weights of {self.start.label} do not fit this version of its network")
            network.load_state_dict(shared, strict=False)
        return network


def recipe_for(overrides: Sequence[str]) -> Recipe:
    config = compose_config(overrides)
    require(isinstance(config["seed"], int) and 0 <= config["seed"] < 2**31, "seed must be a whole number from 0")
    check_name(str(config["model_name"]))
    recipe = Recipe(config, settings(TrainerSettings, config, "trainer"), settings(TutorSettings, config, "tutor"))
    if config["model"].get("_target_") == ENSEMBLE:
        shared = [override for override in overrides if not re.match(r"model(\.|$)", key_of(override))]
        entries = enumerate(config["model"]["members"])
        return ensemble_of(recipe, [_member(recipe, shared, str(entry), number) for number, entry in entries])
    recipe = replace(recipe, start=_start(config))
    loss_function(config["loss"])
    network = recipe.network()
    if recipe.tutor.roads:
        fits = isinstance(network, HazardNetwork) and isinstance(feature_set(config["features"]), Curvature)
        require(fits, "the tutor teaches step by step, which needs model=hazard and features=curvature")
    return recipe


def ensemble_of(base: Recipe, members: Sequence[Recipe]) -> Recipe:
    require(bool(members), "an ensemble needs model.members")
    features = members[0].config["features"]
    for member in members:
        other = member.config["features"]
        require(
            share_weights(other, features),
            f"an ensemble's members must share their features, unlike {features} and {other}",
        )
    model = {"_target_": ENSEMBLE, "members": [member.config["model"] for member in members]}
    config = base.config | {"features": features, "model": model}
    return Recipe(config, base.trainer, base.tutor, None, tuple(members))


def _member(ensemble: Recipe, shared: list[str], entry: str, number: int) -> Recipe:
    if "=" not in entry or entry.endswith(".onnx") or entry in (SHIPPED, PRETRAINED):
        start = Start.of(entry)
        config = ensemble.config | {"features": start.card.features, "model": start.card.network, "init": start.label}
        return Recipe(config, replace(ensemble.trainer, max_epochs=0), replace(ensemble.tutor, roads=0), start)
    own = shlex.split(entry)
    named = any(key_of(override) == "model" and override != "model=ensemble" for override in own)
    require(named, f"the member {entry!r} must name one architecture, as in model=lstm")
    # An experiment's `members` belong to the ensemble, and would otherwise land on the member's network.
    dropped = ["~model.members"] if "members" in compose_config([*shared, *own])["model"] else []
    return recipe_for([*shared, f"seed={ensemble.seed + number}", *own, *dropped])


def _start(config: Config) -> Start | None:
    if config["init"] is None:
        return None
    if config["init"] == "auto":
        start = Start.of(PRETRAINED)
        return (
            start
            if share_weights(start.card.features, config["features"]) and start.card.network == config["model"]
            else None
        )
    start = Start.of(str(config["init"]))
    require(
        share_weights(start.card.features, config["features"]),
        f"{start.label} takes other features: {start.card.features}",
    )
    # Weights of the right shape can still mean something else, as under other dilations.
    same = start.card.network | {"dropout": None} == config["model"] | {"dropout": None}
    require(same, f"the weights of {start.label} are for another network: {start.card.network}")
    return start
