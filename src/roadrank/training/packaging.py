"""A trained network as a model file, with a card of its heads and the results that shaped it."""

from dataclasses import dataclass, replace

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.networks.base import Network
from roadrank.ranking import durations
from roadrank.ranking.card import NO_HEAD, Calibration, Card, Head
from roadrank.ranking.model import Model
from roadrank.results.selection import select_each
from roadrank.results.testset import TestSet
from roadrank.system import progress
from roadrank.training.data import Dataset
from roadrank.training.export import export, with_card
from roadrank.training.recipe import Recipe


@dataclass(frozen=True)
class SeenResults:
    """Results that shaped a model, as its card lists them."""

    signatures: Floats
    failed: Bools
    head: Ints

    @classmethod
    def union(cls, parts: list["SeenResults"]) -> "SeenResults":
        """Sorted, with each combination of a road, an outcome and a head once."""
        signatures = np.concatenate([part.signatures for part in parts]).astype(float)
        failed = np.concatenate([part.failed for part in parts])
        head = np.concatenate([part.head for part in parts])
        _, rows = np.unique(np.column_stack([signatures, failed, head]), axis=0, return_index=True)
        return cls(signatures[rows], failed[rows], head[rows])


def package(
    network: Network,
    recipe: Recipe,
    dataset: Dataset,
    seen: Bools,
    calibrations: list[Calibration] | None = None,
) -> Model:
    """The model file of a network that the `seen` results shaped. By default it is uncalibrated."""
    heads = [Head(set_up) for set_up in dataset.set_ups]
    for number, calibration in enumerate(calibrations or []):
        heads[number] = replace(heads[number], calibration=calibration)
    seen_results = list_seen_results(recipe, dataset, seen)
    card = Card(
        features=recipe.config.features,
        network=recipe.config.model,
        gap_steps=network.gap_steps,
        heads=heads,
        target=dataset.target.kind.name,
        seen_signatures=seen_results.signatures,
        seen_failed=seen_results.failed,
        seen_head=seen_results.head,
    )
    with progress.task("exporting to ONNX"):
        model = Model(export(network, card), "the exported model")
    # Durations are fitted to the exported model's outputs, so they join the card afterwards.
    timed_heads = []
    for number in range(len(heads)):
        results = dataset.results.take(seen & (dataset.head == number))
        timed_heads.append(_with_durations(model.for_head(number), results))
    return Model(with_card(model.onnx_bytes, replace(card, heads=timed_heads)), model.label)


def list_seen_results(recipe: Recipe, dataset: Dataset, seen: Bools) -> SeenResults:
    """The `seen` results of the data set, and those that shaped the starting weights."""
    results = dataset.results
    trained_on = SeenResults(results.signatures[seen], results.failed[seen], dataset.head[seen])
    inherited = [_inherited(card, dataset) for card in recipe.init_cards]
    return SeenResults.union([trained_on, *inherited])


def _inherited(card: Card, dataset: Dataset) -> SeenResults:
    """A starting model's results, each under the new head that has the same set-up.

    The others get NO_HEAD: their roads still count as seen, but no head claims their outcomes.
    An unstated set-up could be any, so it matches only another unstated one. A stand-in's outcomes
    say nothing of a real simulator under any set-up, nor the other way round.
    """
    new_head = np.full(len(card.seen_head), NO_HEAD)
    was_simulated = card.lineage.get("origin") == "simulated"
    is_simulated = dataset.results.origin == "simulated"
    if was_simulated == is_simulated:
        old_set_ups = [head.set_up.completed() for head in card.heads]
        for number, set_up in enumerate(dataset.set_ups):
            if set_up in old_set_ups:
                new_head[card.seen_head == old_set_ups.index(set_up)] = number
    return SeenResults(card.seen_signatures, card.seen_failed, new_head)


def _with_durations(model: Model, results: TestSet) -> Head:
    """The model's present head, with a duration model if these results have durations."""
    terms = model.score(results.distinct_roads).duration_terms.take(results.road_index)
    duration_s = np.where(select_each(results).duration_counts, results.duration_s, np.nan)
    seconds = durations.fit(terms, results.failed, duration_s, None)
    if seconds is None:
        return model.head
    return replace(model.head, seconds=seconds.tolist())
