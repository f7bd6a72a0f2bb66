"""Step 4: decide, record the verdict, and change the champion."""

from dataclasses import asdict, replace

import numpy as np

from roadrank.arrays import Floats
from roadrank.errors import UserError
from roadrank.gate import checks, evidence, roads
from roadrank.gate.checks import Check
from roadrank.gate.thresholds import Thresholds
from roadrank.gate.verdict import Verdict
from roadrank.ranking.model import Model
from roadrank.registry import ledger
from roadrank.registry.refs import SHIPPED, resolve
from roadrank.registry.versions import Registry, Version
from roadrank.results import store
from roadrank.results.testset import TestSet
from roadrank.roads.identity import SIGNATURE_SIZE, RoadIndex
from roadrank.system import progress

_SAMPLE_ROADS = 8


def judge(
    results: TestSet, challenger: Model, incumbent: Model, thresholds: Thresholds
) -> tuple[Verdict, Floats]:
    """The verdict, and the signatures of the roads that it used up."""
    if results.origin == "simulated" and not challenger.simulated:
        raise UserError(
            f"{challenger.label} was trained on real results, so simulated ones cannot judge it"
        )
    judging = roads.choose(results, challenger, incumbent, thresholds.min_roads_of_each_outcome)
    found = [checks.check_roads(results.failed, judging, thresholds)]
    if enough := found[0].passed:
        with progress.task("judging"):
            found += checks.check_serving(evidence.serve(challenger, results), thresholds)
            found += checks.check_ranking(
                evidence.rankings(results, judging, challenger, incumbent), thresholds
            )
    tests = "simulated tests" if results.origin == "simulated" else "tests"
    basis = f"{judging.rows.sum():,} {tests} ({judging.description}), against {incumbent.label}"
    verdict = Verdict(
        challenger.label, incumbent.label, found, basis, results.origin, results.fingerprint
    )
    return verdict, results.signatures[judging.rows & enough]


def promote(
    registry: Registry,
    version: Version,
    thresholds: Thresholds,
    results: TestSet | None = None,
    dry_run: bool = False,
    force_reason: str | None = None,
) -> Verdict:
    """Judges on the version's own data set unless given other results."""
    state = ledger.current(registry)
    if state.champion == version.number:
        raise UserError(f"{version.ref} is the champion already")
    registry.check_writable()
    champion = None if state.champion is None else registry.get(state.champion)
    challenger = _load(registry, version)  # not even force promotes what cannot be served
    try:
        incumbent = _load(registry, champion) if champion else Model.load(resolve(SHIPPED))
        verdict, used = judge(
            _own_results(version) if results is None else results, challenger, incumbent, thresholds
        )
        sample = used[:: max(len(used) // _SAMPLE_ROADS, 1)].astype(float).round(2).tolist()
        verdict = replace(verdict, judged_before=_times_judged(registry, used), sample_roads=sample)
    except UserError as error:
        if not force_reason:
            raise
        verdict = Verdict(
            version.ref,
            champion.ref if champion else SHIPPED,
            [Check("judging", False, str(error))],
        )
    if not dry_run:
        outcome = "promoted" if verdict.passed else "forced" if force_reason else "refused"
        verdict = replace(verdict, outcome=outcome, reason=force_reason)
    # First, so that no champion is ever without it. A dry run has used the roads too, and the next verdict counts it.
    decision = registry.record(version.number, asdict(verdict))
    if verdict.outcome in ("promoted", "forced"):
        try:
            ledger.set_champion(
                registry, state, version.number, "judged" if verdict.passed else "forced"
            )
        except ledger.ChampionChanged as error:
            overtaken = Check("incumbent", False, str(error))
            verdict = replace(verdict, outcome="refused", checks=[*verdict.checks, overtaken])
            registry.record(version.number, asdict(verdict), decision)
    return verdict


def _load(registry: Registry, version: Version) -> Model:
    """A file of model format 1 carries no out-of-fold scores, but its version has them, in its data set's order."""
    model = Model(registry.model_bytes(version), version.ref)
    if "folds" in version.tags and store.stored_path(version.tags["data"]).exists():
        signatures, logit = _own_results(version).signatures, registry.out_of_fold_logit(version)
        model.card = model.card.with_out_of_fold(signatures, logit, np.zeros(len(logit), np.int64))
    return model


def _own_results(version: Version) -> TestSet:
    path = store.stored_path(version.tags.get("data", "unknown"))
    if not path.exists():
        raise UserError(
            f"the data set of {version.ref} is not at {path}; name results to judge on with --data"
        )
    try:
        return store.read(path)
    except (OSError, ValueError) as error:
        raise UserError(f"{path}: {error}") from error


def _times_judged(registry: Registry, signatures: Floats) -> int:
    """Earlier decisions whose roads are mostly among these, however the data set has grown since."""
    index = RoadIndex(signatures)
    samples = [
        d["sample_roads"]
        for version in registry.versions()
        for d in version.decisions
        if d.get("sample_roads")
    ]
    return sum(
        bool(index.contains(np.reshape(sample, (-1, SIGNATURE_SIZE))).mean() >= 0.5)
        for sample in samples
    )
