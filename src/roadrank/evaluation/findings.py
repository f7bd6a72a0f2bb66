"""What an evaluation or a comparison found, in figures and in words, with what it takes to repeat it."""

import hashlib
import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib.metadata import distributions
from typing import Any

import numpy as np

from roadrank.arrays import Bools
from roadrank.evaluation.metrics import TITLES
from roadrank.evaluation.standings import OF_ORDER, SIGNIFICANCE, Judge, Pair, Standing
from roadrank.ranking.model import Model
from roadrank.results.conditions import set_ups_of
from roadrank.results.testset import TestSet

_FEWEST_UNSEEN = 40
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


@dataclass(frozen=True)
class Findings:
    title: str
    basis: str  # which suites were ordered
    judge: Judge
    tested: TestSet
    standings: list[Standing]
    references: list[Standing]  # random order and the ceiling
    notes: list[str]
    repeat: dict[str, Any]  # the data, settings, models and versions
    curves: dict[str, dict[str, dict[int, Standing]]] = field(
        default_factory=dict
    )  # by what grows, tool and size

    @property
    def everyone(self) -> list[Standing]:
        return [*self.standings, *self.references]

    @property
    def spent(self) -> str:
        return "simulation time" if self.judge.pool.timed else "tests"

    @cached_property
    def pairs(self) -> list[Pair]:
        """A tool alone is held against random order."""
        if one_outcome(self.tested):
            return []
        return self.judge.pairs(self.standings if len(self.standings) > 1 else self.everyone[:-1])

    @property
    def sentences(self) -> list[str]:
        if statement := one_outcome(self.tested):
            return [statement]
        answered = [standing for standing in self.standings if np.isfinite(standing.by_seed).all()]
        if not answered:
            return ["No tool gave a valid order."]
        best, random = (
            max(answered, key=lambda standing: standing.by_seed.mean()),
            self.references[0],
        )
        sooner = random.half_found / max(best.half_found, 1e-9)
        than = f"{sooner:.1f} times as soon as" if sooner >= 1.05 else "no sooner than"
        found = f"With {best.label}, half of the failures show after {best.half_found:.0%} of a suite's {self.spent}"
        return [
            f"{found}, {than} in random order ({random.half_found:.0%}).",
            *map(self._verdict, self.pairs[:1]),
        ]

    def to_json(self) -> dict[str, Any]:
        def figures(standing: Standing) -> dict[str, Any]:
            mean, margin = float(standing.by_seed.mean()), standing.margin
            return {key: standing.mean(key) for key in OF_ORDER} | {
                "low": mean - margin,
                "high": mean + margin,
            }

        curves = [
            {"curve": kind, "tool": label, "size": size} | figures(standing)
            for kind, tools in self.curves.items()
            for label, sizes in tools.items()
            for size, standing in sizes.items()
        ]
        tools = [
            {"tool": own.label} | figures(own) | {"by_seed": own.by_seed.tolist()}
            for own in self.everyone
        ]
        said = {"finding": " ".join(self.sentences), "basis": self.basis, "notes": self.notes}
        found = {
            "metric": self.judge.metric,
            "tools": tools,
            "pairs": list(map(asdict, self.pairs)),
            "curves": curves,
        }
        return said | self.repeat | found

    def _verdict(self, pair: Pair) -> str:
        lead = (
            f"{pair.first} leads {pair.second} by {pair.difference:.3f} {TITLES[self.judge.metric]}"
        )
        if pair.difference < 0.0005:
            return f"{pair.first} and {pair.second} have the same {TITLES[self.judge.metric]}."
        if np.isnan(pair.p_value):
            return f"{lead}, but there are too few results to tell that from chance."
        p_value = "p < 0.001" if pair.p_value < 0.001 else f"p = {pair.p_value:.2g}"
        return f"{lead}, which {'is beyond' if pair.p_value <= SIGNIFICANCE else 'could be'} chance ({p_value})."


def one_outcome(results: TestSet) -> str | None:
    if results.failed.all():
        return f"All {len(results):,} tests fail, so every order is as good as any other."
    return (
        None
        if results.failed.any()
        else f"All {len(results):,} tests pass, so there is no failure to find."
    )


def left_out(seen: Bools, include_seen: bool) -> Bools:
    """The tests on roads that a model was trained on, unless too few others are left."""
    return seen & (not include_seen and (~seen).sum() >= _FEWEST_UNSEEN)


def data_notes(pool: TestSet, models: Sequence[Model], seen_count: int) -> list[str]:
    notes = [f"These results are {pool.origin}."] * (pool.origin != "real")
    notes += [f"Left out {seen_count:,} tests on roads that a model here was trained on."] * bool(
        seen_count
    )
    notes += [
        f"{model.label} was trained on simulated results." for model in models if model.simulated
    ]
    if len(set_ups := {own for own in set_ups_of(pool) if own.stated}) > 1:
        notes.append(
            f"These results have {len(set_ups)} set-ups. Models rank for the commonest of those tested."
        )
    if not pool.timed:
        notes.append(
            f"{np.isnan(pool.duration_s).sum():,} tests have no duration, so metrics in seconds are left out."
        )
    return notes


def flattered(label: str, seen_count: int, count: int) -> list[str]:
    return [
        f"{label} was trained on {seen_count:,} of these {count:,} tests, which flatters it."
    ] * bool(seen_count)


def to_repeat(pool: TestSet, models: Sequence[Model], settings: dict[str, Any]) -> dict[str, Any]:
    versions = {name: found.version for name in _LIBRARIES for found in distributions(name=name)}
    return {
        "origin": pool.origin,
        "data": pool.fingerprint,
        "tests": len(pool),
        "failing_tests": int(pool.failed.sum()),
        "settings": settings,
        "models": {model.label: hashlib.sha256(model.onnx_bytes).hexdigest() for model in models},
        "versions": {"python": platform.python_version()} | versions,
    }
