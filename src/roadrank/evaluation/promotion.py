"""Promotion: serves challenger and incumbent, gathers the gate's evidence over gRPC, and acts on the verdict."""

from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from roadrank import progress
from roadrank.arrays import Floats
from roadrank.errors import UserError
from roadrank.evaluation import jury as juries
from roadrank.evaluation.client import EncodedRoads, InvalidAnswer, Tool, encode_road
from roadrank.evaluation.jury import Jury
from roadrank.ranking.model import Model
from roadrank.registry import gate, ledger
from roadrank.registry.gate import Check, Thresholds
from roadrank.registry.refs import SHIPPED, resolve
from roadrank.registry.versions import Registry, Version
from roadrank.roads import store
from roadrank.roads.identity import SIGNATURE_SIZE, RoadIndex, road_numbers
from roadrank.roads.testset import TestSet
from roadrank.server.child import serving

_TIMEOUT_S = 1800
_SAMPLE_ROADS = 8


@dataclass(frozen=True)
class Verdict:
    challenger: str
    incumbent: str
    checks: list[Check]
    basis: str = ""  # which roads judged, and against what
    origin: str = ""
    data: str = ""
    judged_before: int = 0
    sample_roads: list[list[float]] = field(default_factory=list)  # signatures, to recognise these roads in later data
    outcome: str = "judged"  # or promoted, forced, refused
    reason: str | None = None  # for forcing

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "sample_roads"} | {"passed": self.passed}


def promote(
    registry: Registry,
    version: Version,
    thresholds: Thresholds,
    results: TestSet | None = None,
    dry_run: bool = False,
    force_reason: str | None = None,
) -> Verdict:
    """Judges on the version's own data set unless given other results."""
    reign = ledger.current(registry)
    if reign.champion == version.number:
        raise UserError(f"{version.ref} is the champion already")
    incumbent = SHIPPED if reign.champion is None else registry.get(reign.champion).ref
    challenger = Model(registry.model_bytes(version), version.ref)  # not even force promotes what cannot be served
    try:
        results = _own_results(version) if results is None else results
        verdict = _judge(registry, version, challenger, Model.load(resolve(incumbent)), results, thresholds)
    except UserError as error:
        if not force_reason:
            raise
        verdict = Verdict(version.ref, incumbent, [Check("judging", False, str(error))])
    if dry_run:
        # A dry run looks at the roads all the same, and the next verdict must count it.
        registry.record(version.number, asdict(verdict))
        return verdict
    verdict = replace(verdict, reason=force_reason)
    verdict = replace(verdict, outcome="promoted" if verdict.passed else "forced" if force_reason else "refused")
    decision = registry.record(version.number, asdict(verdict))  # first, so that no champion is ever without it
    if verdict.outcome != "refused":
        try:
            ledger.crown(registry, reign, version.number, "judged" if verdict.passed else "forced")
        except ledger.ChampionChanged as error:
            verdict = replace(
                verdict, outcome="refused", checks=[*verdict.checks, Check("incumbent", False, str(error))]
            )
            registry.record(version.number, asdict(verdict), decision)
    return verdict


def _own_results(version: Version) -> TestSet:
    path = store.stored_path(version.tags.get("data", "unknown"))
    if not path.exists():
        raise UserError(f"the data set of {version.ref} is not at {path}; name results to judge on with --data")
    try:
        return store.read(path)
    except (OSError, ValueError) as error:
        raise UserError(f"{path}: {error}") from error


def _judge(
    registry: Registry, version: Version, challenger: Model, incumbent: Model, results: TestSet, thresholds: Thresholds
) -> Verdict:
    if results.origin == "simulated" and not challenger.simulated:
        raise UserError(f"{version.ref} was trained on real results, so simulated ones cannot judge it")
    out_of_fold = registry.out_of_fold(version) if results.fingerprint == version.tags.get("data") else None
    jury = juries.choose(results, challenger, incumbent, out_of_fold, thresholds, incumbent.label == SHIPPED)
    failed, road = results.failed[jury.rows], road_numbers(results.signatures)[jury.rows]
    checks = [gate.check_roads(failed, road, thresholds)]
    signatures = results.signatures[jury.rows] if checks[0].passed else results.signatures[:0]
    if checks[0].passed:
        with progress.task("judging"):
            checks += _hearing(results, jury, challenger, incumbent, thresholds)
    opponent = incumbent.label
    if jury.against_random:
        opponent = "random order, since the shipped model has seen too many of these roads to be compared"
    tests = "simulated tests" if results.origin == "simulated" else "tests"
    return Verdict(
        challenger=challenger.label,
        incumbent=incumbent.label,
        checks=checks,
        basis=f"{jury.rows.sum():,} {tests} ({jury.description}), against {opponent}",
        origin=results.origin,
        data=results.fingerprint,
        judged_before=_times_judged(registry, signatures),
        sample_roads=signatures[:: max(len(signatures) // _SAMPLE_ROADS, 1)].astype(float).round(2).tolist(),
    )


def _hearing(results: TestSet, jury: Jury, challenger: Model, incumbent: Model, thresholds: Thresholds) -> list[Check]:
    encoded = EncodedRoads(results.roads)
    with ExitStack() as stack:

        def start(model: Model) -> Tool:
            # By risk alone, as out-of-fold predictions are, or the other side would pay for minding seconds.
            return stack.enter_context(closing(Tool(stack.enter_context(serving(model, "apfd")), _TIMEOUT_S)))

        def scores(tool: Tool) -> Floats:
            score = np.zeros(len(results))
            for number in np.unique(jury.round[jury.rows]):
                history = np.flatnonzero(jury.history & (jury.round != number))
                suite = np.flatnonzero(jury.rows & (jury.round == number))
                tool.initialize(encoded[history], results.failed[history])
                score[suite[tool.prioritize(encoded[suite]).places]] = -np.arange(len(suite))
            return score

        try:
            tool = start(challenger)
            ours = scores(tool) if jury.challenger_logit is None else jury.challenger_logit
            hundred = encoded[np.resize(np.flatnonzero(jury.rows), 100)]
            tool.prioritize([*hundred[:10], *_odd_roads()])
            took_s = float(np.median([tool.prioritize(hundred).took_s for _ in range(3)]))
        except InvalidAnswer as error:
            return [Check("valid", False, str(error))]
        try:
            theirs = np.zeros(len(results)) if jury.against_random else scores(start(incumbent))
        except InvalidAnswer as error:
            raise UserError(f"the incumbent, {incumbent.label}, gave no valid answer: {error}") from error
    comparison = gate.Comparison(
        results.failed, road_numbers(results.signatures), jury.round, results.campaign, ours, theirs
    )
    return [
        Check("valid", True, "every answer held each id once, odd roads included"),
        gate.check_latency(took_s, thresholds),
        *gate.check_ranking(comparison.take(jury.rows), thresholds),
    ]


def _odd_roads() -> list[bytes]:
    line, far = np.arange(150) + 0j, np.arange(0, 20_000, 5.0)
    spoiled = [np.append(line, point) for point in (np.nan, np.inf, 1e30)]
    roads = [line[:0], line[:1], line[::149], line, line * 0, line.repeat(2), far + 30j * np.sin(far / 60), *spoiled]
    return [encode_road(road) for road in roads]


def _times_judged(registry: Registry, signatures: Floats) -> int:
    """Earlier decisions whose roads are mostly among these, however the data set has grown since."""
    index = RoadIndex(signatures)
    samples = [d["sample_roads"] for version in registry.versions() for d in version.decisions if d.get("sample_roads")]
    return sum(bool(index.contains(np.reshape(sample, (-1, SIGNATURE_SIZE))).mean() >= 0.5) for sample in samples)
