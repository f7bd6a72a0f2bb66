"""What an evaluation or a comparison found, in figures and in words, and how to repeat it."""

import math
import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib.metadata import distributions
from typing import Any

from roadrank.evaluation.metrics import ORDER_KEYS, TITLES
from roadrank.evaluation.scoring import Pair, ToolScores, best_first, compare_pairs
from roadrank.ranking.model import Model
from roadrank.results.conditions import SetUp
from roadrank.results.testset import TestSet

# The packages whose versions can change a figure.
_LIBRARIES = (
    "roadrank",
    "numpy",
    "scipy",
    "onnxruntime",
    "grpcio",
    "torch",
    "lightning",
    "scikit-learn",
)

# Below these, a figure would be printed as a difference of 0.000, as "1.0 times", or as p = 0.000.
_SMALLEST_DIFFERENCE = 0.0005
_SMALLEST_SPEED_UP = 1.05
SMALLEST_P_VALUE = 0.001

# For each kind of learning (history or training) and each tool's label, its scores by size.
LearningCurves = dict[str, dict[str, dict[int, ToolScores]]]


@dataclass(frozen=True)
class Findings:
    title: str
    basis: str  # a sentence on which suites were ordered
    metric: str  # the key of the one that is tested for significance
    tested: TestSet
    timed: bool  # whether every result has a duration
    tools: list[ToolScores]
    random_order: ToolScores
    ceiling: ToolScores
    notes: list[str]
    provenance: dict[str, Any]  # the data, settings, models and versions
    curves: LearningCurves = field(default_factory=dict)
    own_tools: Sequence[str] = ()  # the labels of the user's tools, which the main finding is about
    focus: str | None = None  # if given, only the pairs that include this tool are tested

    @property
    def references(self) -> list[ToolScores]:
        return [self.random_order, self.ceiling]

    @property
    def everyone(self) -> list[ToolScores]:
        return [*self.tools, *self.references]

    @property
    def cost_name(self) -> str:
        """What a share of a suite is a share of."""
        return "simulation time" if self.timed else "tests"

    @cached_property
    def pairs(self) -> list[Pair]:
        """A single tool is compared with random order."""
        if has_one_outcome(self.tested):
            return []
        compared = self.tools if len(self.tools) > 1 else [*self.tools, self.random_order]
        return compare_pairs(compared, self.metric, self.focus)

    @property
    def sentences(self) -> list[str]:
        """The main finding: what the user's tool gains, and how it stands to its best rival."""
        if self.tested.failed.all():
            return [f"All {len(self.tested):,} tests fail, so every order is as good as any other."]
        if not self.tested.failed.any():
            return [f"All {len(self.tested):,} tests pass, so there is no failure to find."]
        ranked = best_first(self.tools)
        if not ranked:
            return ["No tool gave a valid order."]
        wanted = [self.focus] if self.focus else self.own_tools
        subject = next((tool for tool in ranked if tool.label in wanted), ranked[0])
        sentences = [self._speed_up_sentence(subject)]
        pairs = [pair for pair in self.pairs if subject.label in (pair.first, pair.second)]
        if pairs:
            sentences.append(self._lead_sentence(pairs[0], subject.label))
        return sentences

    def to_json(self) -> dict[str, Any]:
        return self._words | self.provenance | self._figures

    @cached_property
    def _words(self) -> dict[str, Any]:
        return {"finding": " ".join(self.sentences), "basis": self.basis, "notes": self.notes}

    @cached_property
    def _figures(self) -> dict[str, Any]:
        tools = [
            {"tool": tool.label, **_means(tool), "by_seed": tool.by_seed.tolist()}
            for tool in self.everyone
        ]
        curves = [
            {"curve": kind, "tool": label, "size": size, **_means(scores)}
            for kind, by_label in self.curves.items()
            for label, by_size in by_label.items()
            for size, scores in by_size.items()
        ]
        pairs = [asdict(pair) for pair in self.pairs]
        return {"metric": self.metric, "tools": tools, "pairs": pairs, "curves": curves}

    def _speed_up_sentence(self, tool: ToolScores) -> str:
        random_share = self.random_order.half_found
        speed_up = random_share / max(tool.half_found, 1e-9)
        relation = "no sooner than"
        if speed_up >= _SMALLEST_SPEED_UP:
            relation = f"{speed_up:.1f} times as soon as"
        return (
            f"With {tool.label}, half of the failures show after {tool.half_found:.0%} of a "
            f"suite's {self.cost_name}, {relation} in random order ({random_share:.0%})."
        )

    def _lead_sentence(self, pair: Pair, subject: str) -> str:
        metric = TITLES[self.metric]
        if pair.difference < _SMALLEST_DIFFERENCE:
            return f"{pair.first} and {pair.second} have the same {metric}."
        lead = f"{pair.first} leads {pair.second}"
        if subject == pair.second:
            lead = f"{pair.second} trails {pair.first}"
        lead += f" by {pair.difference:.3f} {metric}"
        if math.isnan(pair.p_value):
            return f"{lead}, but there are too few results for a significance test."
        verdict = "significant" if pair.significant else "not significant"
        if pair.p_value < SMALLEST_P_VALUE:
            return f"{lead}, which is {verdict} (p < {SMALLEST_P_VALUE})."
        return f"{lead}, which is {verdict} (p = {pair.p_value:.2g})."


def has_one_outcome(results: TestSet) -> bool:
    """Whether all tests pass or all fail, so that no order is better than another."""
    return bool(results.failed.all() or not results.failed.any())


def provenance_of(
    pool: TestSet, set_up: SetUp, models: Sequence[Model], settings: dict[str, Any]
) -> dict[str, Any]:
    """What it takes to repeat an evaluation or a comparison."""
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        for distribution in distributions(name=name):  # none if it is not installed
            versions[name] = distribution.version
    return {
        "origin": pool.origin,
        "data": pool.fingerprint,
        "set_up": set_up.stated,
        "tests": len(pool),
        "failing_tests": int(pool.failed.sum()),
        "settings": settings,
        "models": {model.label: model.sha256 for model in models},
        "versions": versions,
    }


def _means(tool: ToolScores) -> dict[str, float]:
    """Each metric's mean, and the confidence interval of the tested one."""
    means = {key: tool.mean(key) for key in ORDER_KEYS}
    return means | {"low": tool.score - tool.margin, "high": tool.score + tool.margin}
