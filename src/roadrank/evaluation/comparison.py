"""`compare`: every tool on the same suites, in each fold and under each seed."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, Protocol

from roadrank.errors import require
from roadrank.evaluation import engine
from roadrank.evaluation.designs import Design
from roadrank.evaluation.engine import HISTORY, TRAINING, Plan, Sample, Tool, Treatments
from roadrank.evaluation.findings import Findings, LearningCurves, provenance_of
from roadrank.evaluation.focus import find_focus, own_tools
from roadrank.evaluation.layout import Seen, lay_out
from roadrank.evaluation.scoring import ScoredOrder, Scorer, ToolScores
from roadrank.evaluation.tools import Ceiling, RandomOrder, RequestedTools, number_repeated_labels
from roadrank.results.conditions import SetUp
from roadrank.results.testset import TestSet
from roadrank.text.escaping import counted


class Recipes(Protocol):
    """Tools that are trained for each sample. See tuning/recipe_tool.py, which needs torch."""

    def settings(self) -> list[dict[str, Any]]:
        """Of each recipe, for summary.json."""

    def seen_in_pretraining(self, pool: TestSet) -> list[Seen]:
        """For each recipe, the roads that its starting weights were trained on."""

    def train(self, pool: TestSet, set_up: SetUp, samples: Sequence[Sample]) -> list[Tool]:
        """Trains each recipe on each sample's history, and gives a tool for each recipe."""


def compare(
    results: TestSet,
    requested: RequestedTools,
    design: Design,
    train_on: TestSet | None = None,
    recipes: Recipes | None = None,
) -> Findings:
    """Tools learn from `train_on` if it is given, and otherwise from part of the results."""
    known = [] if train_on is None else [train_on.results()]
    pool = TestSet.join([*known, results.results()])
    require(
        design.metric == "apfd" or pool.timed,
        "APFDc needs a duration for every test; use --metric apfd",
    )
    require(
        bool(recipes) or not requested.is_empty,
        "name at least one tool, with --recipe, --model, --url or --baseline",
    )

    seen_by_recipes = recipes.seen_in_pretraining(pool) if recipes else []
    layout = lay_out(pool, design, sum(map(len, known)), requested.models, seen_by_recipes)
    requested = requested.for_set_up(layout.set_up)
    scorer = Scorer(pool, layout.cluster, design.metric)
    samples = {kind: layout.samples_by_size(kind) for kind in (HISTORY, TRAINING, None)}

    with ExitStack() as stack:
        # These start first, so that a wrong name or address is found before any training.
        tools = requested.start(pool, stack, design.objective, design.timeout_s, serve_models=False)
        if recipes:
            recipe_labels = [recipe.label for recipe in seen_by_recipes]
            find_focus(design.focus, recipe_labels + [tool.label for tool in tools])
            tools = recipes.train(pool, layout.set_up, _joined(samples[TRAINING])) + tools
        number_repeated_labels(tools)
        focus = find_focus(design.focus, [tool.label for tool in tools])
        references = [RandomOrder(), Ceiling(scorer)]
        reference_samples = layout.reference_samples()
        steps = [(tool, sample) for tool in tools for sample in _joined(samples[tool.learns_from])]
        steps += [(reference, sample) for reference in references for sample in reference_samples]
        treatments = engine.run(Plan(steps, retry_after_timeouts=False), scorer, "comparing")

    scores = []
    curves: LearningCurves = {}
    notes = list(layout.notes)
    if recipes and design.seeds == 1:
        notes.append(
            "With one seed, the intervals leave out how a recipe varies from one training to "
            "the next."
        )
    for tool in tools:
        by_size = {
            size: _summarize(tool, samples_of_size, treatments, scorer)
            for size, samples_of_size in samples[tool.learns_from].items()
        }
        scores.append(by_size[max(by_size)])
        if tool.learns_from and len(by_size) > 1:
            curves.setdefault(tool.learns_from, {})[tool.label] = by_size
        notes += _invalid_answer_notes(tool, _joined(samples[tool.learns_from]), treatments)
    random_order, ceiling = (
        _summarize(reference, reference_samples, treatments, scorer) for reference in references
    )

    settings = asdict(design)
    settings["urls"] = list(requested.addresses)
    settings["baselines"] = [*requested.baselines, *requested.functions]
    provenance = provenance_of(pool, layout.set_up, requested.models, settings)
    provenance["recipes"] = recipes.settings() if recipes else []
    return Findings(
        title=f"Comparison of {counted(len(tools), 'tool')}",
        basis=layout.description,
        metric=design.metric,
        tested=pool.take(layout.tested),
        timed=pool.timed,
        tools=scores,
        random_order=random_order,
        ceiling=ceiling,
        notes=notes,
        provenance=provenance,
        curves=curves,
        own_tools=own_tools(tools),
        focus=focus,
    )


def _joined(samples_by_size: dict[int, list[Sample]]) -> list[Sample]:
    return [sample for samples in samples_by_size.values() for sample in samples]


def _summarize(
    tool: Tool, samples: Sequence[Sample], treatments: Treatments, scorer: Scorer
) -> ToolScores:
    """An invalid answer is scored as random order, so that all tools keep the same suites."""
    by_seed: dict[int, list[ScoredOrder]] = {}
    for sample in samples:
        orders = [treatment.order for treatment in treatments[tool, sample]]
        by_seed.setdefault(sample.seed, []).extend(orders)
    # There is no sample at all if every test has the same outcome.
    return scorer.summarize(tool.label, list(by_seed.values()) or [[]])


def _invalid_answer_notes(
    tool: Tool, samples: Sequence[Sample], treatments: Treatments
) -> list[str]:
    of_tool = [treatment for sample in samples for treatment in treatments[tool, sample]]
    return [
        f"{tool.label} gave no valid order for {counted(count, 'suite')}, "
        f"scored as random order: {reason}"
        for reason, count in engine.commonest_invalid(of_tool).items()
    ]
