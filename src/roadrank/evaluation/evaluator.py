"""`evaluate`: the competition's procedure, with the same suites for every tool."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from roadrank.arrays import Floats
from roadrank.evaluation import engine, metrics
from roadrank.evaluation.engine import Plan, Sample, Tool, Treatment, Treatments
from roadrank.evaluation.findings import Findings, has_one_outcome, provenance_of
from roadrank.evaluation.leakage import near_training
from roadrank.evaluation.pool import (
    data_notes,
    fallback_notes,
    leakage_warning,
    margin_notes,
    of_set_up,
    seen_to_leave_out,
    set_up_notes,
)
from roadrank.evaluation.procedure import Procedure, draw_samples
from roadrank.evaluation.scoring import ScoredOrder, Scorer, ToolScores
from roadrank.evaluation.tools import Ceiling, RandomOrder, RequestedTools, number_repeated_labels
from roadrank.results.conditions import UNKNOWN
from roadrank.results.selection import choose_set_up
from roadrank.results.testset import TestSet
from roadrank.text.escaping import counted


@dataclass(frozen=True)
class ToolResults:
    """What the procedure measured of one tool."""

    tool: Tool
    scores: ToolScores
    orders: list[ScoredOrder]  # the valid ones
    rows: list[dict[str, Any]]  # for treatments.csv, one for each suite
    invalid: dict[str, int]  # the commonest reasons for invalid answers, with their counts
    trained_on: int | None  # how many tests it learned, or near-twins of; None if that is unknown

    @cached_property
    def summary(self) -> dict[str, Any]:
        is_reference = isinstance(self.tool, RandomOrder | Ceiling)
        return {
            "tool": self.tool.label,
            "valid_share": len(self.orders) / len(self.rows) if self.rows else 1.0,
            "invalid": self.invalid,
            "trained_on": self.trained_on,
            "apfd_margin": self.scores.margin if self.scores.gain and not is_reference else None,
            "metrics": _statistics(self.rows),
        }


@dataclass(frozen=True)
class Evaluation:
    findings: Findings
    tools: list[ToolResults]
    references: list[ToolResults]  # random order and the ceiling
    suites: int
    suites_without_failure: int

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The findings, with Table III of the competition report under "tools"."""
        return self.findings.to_json() | {
            "suites": self.suites,
            "suites_without_failure": self.suites_without_failure,
            "tools": [results.summary for results in (*self.tools, *self.references)],
        }


def evaluate(
    results: TestSet,
    requested: RequestedTools,
    procedure: Procedure,
    objective: str = "balanced",
    include_seen: bool = False,
) -> Evaluation:
    """Tests the results of one set-up, without the models' training roads and their near-twins."""
    set_up = choose_set_up(UNKNOWN, results)
    notes = fallback_notes(requested.models, set_up)
    requested = requested.for_set_up(set_up)
    candidates = results.take(of_set_up(results, set_up))
    seen = np.zeros(len(candidates), bool)
    for model in requested.models:
        seen |= near_training(model, candidates)
    pool = candidates.take(~seen_to_leave_out(seen, include_seen))

    samples = draw_samples(pool, procedure)
    scorer = Scorer(pool, pool.family)
    references = [RandomOrder(), Ceiling(scorer)]
    with ExitStack() as stack:
        tools = requested.start(pool, stack, objective, procedure.timeout_s, serve_models=True)
        number_repeated_labels(tools)
        plan = _plan([*tools, *references], samples, procedure)
        treatments = engine.run(plan, scorer, "evaluating")

    tally = _Tally(pool, scorer, procedure, samples, treatments)
    tool_results = [tally.results_of(tool) for tool in tools]
    random_order, ceiling = (tally.results_of(reference) for reference in references)
    suites = [suite for sample in samples.values() for suite in sample.suites]
    without_failure = sum(not scorer.failed[suite].any() for suite in suites)

    notes += set_up_notes(candidates, set_up, len(results) - len(candidates))
    notes += data_notes(pool, requested.models, len(candidates) - len(pool))
    notes += margin_notes(pool, requested.models)
    notes += _tool_notes(tool_results, len(pool))
    if without_failure and pool.failed.any():
        fate = "score 1.0" if procedure.score_suites_without_failure else "are left out"
        notes.append(f"{without_failure:,} of {len(suites):,} suites hold no failure and {fate}.")

    settings = asdict(procedure) | {"objective": str(objective), "include_seen": include_seen}
    source = f"{len(pool):,} {pool.origin} results"
    findings = Findings(
        title=f"Evaluation on {source}",
        basis=f"Each tool ordered the same {len(suites):,} suites from {source}, "
        f"of which {pool.failed.sum():,} fail.",
        metric=scorer.metric,
        tested=pool,
        timed=pool.timed,
        tools=[each.scores for each in tool_results],
        random_order=random_order.scores,
        ceiling=ceiling.scores,
        notes=notes,
        provenance=provenance_of(pool, set_up, requested.models, settings),
    )
    return Evaluation(findings, tool_results, [random_order, ceiling], len(suites), without_failure)


def _plan(tools: Sequence[Tool], samples: dict[int, Sample], procedure: Procedure) -> Plan:
    """The tools take turns, so that a change in the machine's load affects all of their times."""
    return Plan(
        steps=[(tool, sample) for sample in samples.values() for tool in tools],
        retry_after_timeouts=True,  # the next sample may have smaller suites
        call_select=procedure.selection,
        skip_suites_without_failure=not procedure.score_suites_without_failure,
    )


@dataclass(frozen=True)
class _Tally:
    """Turns the engine's treatments into each tool's results. Invalid answers are not scored."""

    pool: TestSet
    scorer: Scorer
    procedure: Procedure
    samples: dict[int, Sample]
    treatments: Treatments

    def results_of(self, tool: Tool) -> ToolResults:
        treatments = []
        rows = []
        for number, sample in self.samples.items():
            for treatment in self.treatments[tool, sample]:
                treatments.append(treatment)
                rows.append(self._row(number, sample, treatment))
        orders = [treatment.order for treatment in treatments if not treatment.invalid]
        trained_on = None
        if tool.model and not tool.model.training_roads_unknown:
            trained_on = int(near_training(tool.model, self.pool).sum())
        invalid = engine.commonest_invalid(treatments)
        scores = self.scorer.summarize(tool.label, [orders])
        return ToolResults(tool, scores, orders, rows, invalid, trained_on)

    def _row(self, sample_number: int, sample: Sample, treatment: Treatment) -> dict[str, Any]:
        row: dict[str, Any] = {
            "sample": sample_number,
            "suite": treatment.suite_number,
            "sample_size": len(sample.suites) + 1,  # the history is a subject too
            "subject_size": len(treatment.order.rows),
            "invalid": treatment.invalid,
            "invalid_selection": treatment.invalid_selection,
            "initialize_s": treatment.initialize_s,
            "prioritize_s": treatment.prioritize_s,
        }
        if self._reports_orders and not treatment.invalid:
            row |= treatment.order.figures
        if treatment.selected is not None:
            row |= metrics.of_selection(
                self.scorer.failed[treatment.selected],
                self.scorer.duration_s[treatment.selected],
                self._curvatures[self.pool.road_index[treatment.selected]],
            )
        return row

    @cached_property
    def _reports_orders(self) -> bool:
        """Where no order is better than another, figures are given only on request."""
        return self.procedure.score_suites_without_failure or not has_one_outcome(self.pool)

    @cached_property
    def _curvatures(self) -> Floats:
        return metrics.curvature_statistics(self.pool.distinct_roads)


def _tool_notes(tool_results: Sequence[ToolResults], test_count: int) -> list[str]:
    notes = []
    for results in tool_results:
        label = results.tool.label
        if results.trained_on:
            notes.append(leakage_warning(label, results.trained_on, test_count))
        for reason, count in results.invalid.items():
            notes.append(f"{label} gave {counted(count, 'invalid answer')}: {reason}")
    return notes


def _statistics(rows: list[dict[str, Any]]) -> dict[str, dict[str, float]]:
    """For each metric that has any value, the four statistics of the competition's table."""
    statistics = {}
    for measure in metrics.MEASURES:
        values = np.array([row.get(measure.key, np.nan) for row in rows])
        values = values[np.isfinite(values)]
        if len(values):
            statistics[measure.key] = {
                "max": float(values.max()),
                "mean": float(values.mean()),
                "std": float(values.std(ddof=1)) if len(values) > 1 else 0.0,
                "min": float(values.min()),
            }
    return statistics
