"""Step 4: run the checks, record the verdict, and change the champion."""

from dataclasses import asdict, replace

import numpy as np

from roadrank.arrays import Floats
from roadrank.errors import UserError
from roadrank.evaluation.leakage import unknown_training_notes
from roadrank.gate.checks import (
    check_coverage,
    check_ranking,
    check_roads,
    check_serving,
    check_set_ups,
)
from roadrank.gate.held_out import HeldOutSet, choose_held_out
from roadrank.gate.rankings import rank_with_both
from roadrank.gate.serving import try_serving
from roadrank.gate.thresholds import Thresholds
from roadrank.gate.verdict import Check, Verdict
from roadrank.ranking.model import Model
from roadrank.registry import ledger
from roadrank.registry.refs import SHIPPED, resolve, version_label
from roadrank.registry.versions import Registry, Version
from roadrank.results import store
from roadrank.results.testset import TestSet
from roadrank.roads.identity import SIGNATURE_SIZE, RoadIndex
from roadrank.system import progress

# How many roads a verdict keeps, for later verdicts to recognise. By judgement: their signatures,
# to the centimetre, take about a tenth of the 5,000 characters that MLflow promises for a tag.
_SAMPLE_ROADS = 8


def promote(
    registry: Registry,
    version: Version,
    thresholds: Thresholds,
    results: TestSet | None = None,
    dry_run: bool = False,
    force_reason: str | None = None,
) -> Verdict:
    """Makes the version the champion if it passes the gate, or if there is a `force_reason`.

    Without `results`, the models are compared on the version's own data set.
    """
    state = ledger.current(registry)
    if state.champion == version.number:
        raise UserError(f"{version.ref} is the champion already")
    registry.check_writable()
    challenger = _load(registry, version)  # not even --force promotes a model that cannot load

    try:
        incumbent = _load_incumbent(registry, state.champion)
        if results is None:
            results = _training_results(version)
        verdict, used_signatures = run_checks(results, challenger, incumbent, thresholds)
    except UserError as error:
        if not force_reason:
            raise
        incumbent_label = version_label(registry.name, state.champion)
        checks = [Check("judging", False, str(error))]
        notes = unknown_training_notes([challenger])
        verdict = Verdict(version.ref, incumbent_label, checks, notes=notes)
    else:
        verdict = replace(
            verdict,
            judged_before=_count_earlier_verdicts(registry, used_signatures),
            sample_roads=_sample(used_signatures),
        )

    if not dry_run:
        verdict = replace(verdict, outcome=_outcome(verdict, force_reason), reason=force_reason)
    return _record_and_apply(registry, state, version, verdict)


def run_checks(
    results: TestSet, challenger: Model, incumbent: Model, thresholds: Thresholds
) -> tuple[Verdict, Floats]:
    """The verdict, and the signatures of the roads on which the models were compared."""
    simulated = results.origin == "simulated"
    if simulated and not challenger.simulated:
        raise UserError(
            f"{challenger.label} was trained on real results, "
            "so it cannot be evaluated on simulated ones; give real results with --data"
        )
    held_out = choose_held_out(results, challenger, incumbent, thresholds.min_roads_of_each_outcome)
    enough_roads = check_roads(held_out, thresholds)
    checks = [enough_roads, *check_set_ups(challenger, incumbent)]
    used_signatures: Floats = np.zeros((0, SIGNATURE_SIZE))
    if enough_roads.passed:
        checks += check_coverage(held_out, incumbent)
        with progress.task("running the gate"):
            checks += check_serving(try_serving(challenger, results), thresholds)
            checks += check_ranking(rank_with_both(held_out, challenger, incumbent), thresholds)
        used_signatures = held_out.results.signatures[held_out.compared]

    tests = f"{held_out.compared.sum():,} {'simulated tests' if simulated else 'tests'}"
    verdict = Verdict(
        challenger=challenger.label,
        incumbent=incumbent.label,
        checks=checks,
        basis=f"{tests} ({held_out.description}), against {incumbent.label}",
        origin=results.origin,
        data=results.fingerprint,
        notes=[*_family_notes(held_out), *unknown_training_notes([challenger, incumbent])],
    )
    return verdict, used_signatures


def _family_notes(held_out: HeldOutSet) -> list[str]:
    road_count = len(np.unique(held_out.results.road_number[held_out.compared]))
    family_count = len(np.unique(held_out.results.family[held_out.compared]))
    if family_count == road_count:
        return []
    return [
        f"Near-twins count as one road, so these {road_count:,} roads count as {family_count:,}."
    ]


def _outcome(verdict: Verdict, force_reason: str | None) -> str:
    if verdict.passed:
        return "promoted"
    return "forced" if force_reason else "refused"


def _record_and_apply(
    registry: Registry, state: ledger.LedgerState, version: Version, verdict: Verdict
) -> Verdict:
    """Records the verdict first, so that no champion lacks one even if the command is killed.

    A dry run is recorded too, because it has used the test roads.
    """
    decision_key = registry.record(version.number, asdict(verdict))
    if verdict.outcome not in ("promoted", "forced"):
        return verdict
    try:
        status = "judged" if verdict.passed else "forced"
        ledger.set_champion(registry, state, version.number, status)
    except ledger.ChampionChanged as error:
        checks = [*verdict.checks, Check("incumbent", False, str(error))]
        verdict = replace(verdict, outcome="refused", checks=checks)
        registry.record(version.number, asdict(verdict), decision_key)
    return verdict


def _load_incumbent(registry: Registry, champion: int | None) -> Model:
    if champion is None:
        return Model.load(resolve(SHIPPED))
    return _load(registry, registry.get(champion))


def _load(registry: Registry, version: Version) -> Model:
    model = Model(registry.model_bytes(version), version.ref)
    # A file of model format 1 holds no out-of-fold scores. They are stored with its version, in
    # the order of its data set, and are all of its only head.
    if "folds" in version.tags and store.stored_path(version.tags["data"]).exists():
        signatures = _training_results(version).signatures
        logit = registry.out_of_fold_logit(version)
        head = np.zeros(len(logit), np.int64)
        model.card = model.card.with_out_of_fold(signatures, logit, head)
    return model


def _training_results(version: Version) -> TestSet:
    """The data set that the version was trained on, with all its splits."""
    if not version.tags.get("data"):
        raise UserError(
            f"{version.ref} has no data set of its own; give the results to evaluate it on "
            "with --data"
        )
    path = store.stored_path(version.tags["data"])
    if not path.exists():
        raise UserError(
            f"the data set of {version.ref} is not at {path}; "
            "give the results to evaluate it on with --data"
        )
    try:
        return store.read(path)
    except (OSError, ValueError) as error:
        raise UserError(
            f"the data set of {version.ref} at {path} cannot be read ({error}); "
            "give the results to evaluate it on with --data"
        ) from error


def _sample(signatures: Floats) -> list[list[float]]:
    """The signatures of about _SAMPLE_ROADS evenly spaced roads."""
    step = max(len(signatures) // _SAMPLE_ROADS, 1)
    sample: list[list[float]] = signatures[::step].astype(float).round(2).tolist()
    return sample


def _count_earlier_verdicts(registry: Registry, signatures: Floats) -> int:
    """How many verdicts have at least half of their sample among these roads.

    Roads are compared, and not data sets, so that the count survives a data set's growth.
    """
    index = RoadIndex(signatures)
    count = 0
    for version in registry.versions():
        for decision in version.decisions:
            sample = decision.get("sample_roads")
            if sample and index.contains(np.array(sample)).mean() >= 0.5:
                count += 1
    return count
