"""One ONNX file, run on roads."""

import timeit
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnxruntime

from roadrank.arrays import Bools, Floats, Ints, offsets_of, ranges
from roadrank.errors import UserError
from roadrank.features.base import Steps, feature_set, pack
from roadrank.ranking.card import Card
from roadrank.registry.refs import Source
from roadrank.roads.geometry import Roads, Trace, trace
from roadrank.roads.identity import RoadIndex, signatures_along

_STEPS_PER_RUN = 12_000  # padded; keeps the network's memory small and steady whatever is asked


@dataclass(frozen=True)
class Scores:
    """What a model makes of some roads, before any history. All but `usable` cover the usable roads only."""

    usable: Bools
    basis: Floats  # [roads, 2 + traits]: 1, the calibrated logit, then what else adaptation may draw on
    # [roads, 2, 3]: if it passes and if it fails, 1, the length in m, and the seconds of planned driving
    duration_terms: Floats
    signatures: Floats | None

    @classmethod
    def join(cls, parts: Sequence["Scores"]) -> "Scores":
        if len(parts) == 1:
            return parts[0]
        signatures = [part.signatures for part in parts if part.signatures is not None]
        return cls(
            np.concatenate([part.usable for part in parts]),
            np.concatenate([part.basis for part in parts]),
            np.concatenate([part.duration_terms for part in parts]),
            np.concatenate(signatures) if signatures else None,
        )

    def take(self, rows: Ints | Bools) -> "Scores":
        """Some of the usable roads."""
        basis = self.basis[rows]
        signatures = None if self.signatures is None else self.signatures[rows]
        return Scores(np.ones(len(basis), bool), basis, self.duration_terms[rows], signatures)


def session_for(onnx_bytes: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would plan, and keep, a pattern for every new shape
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(onnx_bytes, options, providers=["CPUExecutionProvider"])


class Model:
    """Safe to call from several threads. Making one checks and warms it."""

    def __init__(self, onnx_bytes: bytes, label: str) -> None:
        self.label, self.onnx_bytes = label, onnx_bytes
        try:
            self._session = session_for(onnx_bytes)
            self.card = Card.from_metadata(self._session.get_modelmeta().custom_metadata_map)
            self.features = feature_set(self.card.features)
            widths = {output.name: output.shape[-1] for output in self._session.get_outputs()}
            self._outputs = [name for name in ("logit", "traits", "drive_s") if name in widths]
            self.has_step_risk = "hazard" in widths
            self.basis_size = 2 + int(widths.get("traits", 0))
            self._check()
            self._check_s = min(timeit.repeat(self._check, number=1, repeat=2))
        except Exception as error:  # onnxruntime's errors have no common base
            raise UserError(f"{label} is not a usable model: {str(error).strip().splitlines()[0][:300]}") from error

    @classmethod
    def load(cls, source: Source) -> "Model":
        return cls(source.read(), source.label)

    @property
    def simulated(self) -> bool:
        return bool(self.card.lineage.get("origin") == "simulated")

    @property
    def title(self) -> str:
        return f"{self.label} (trained on simulated results)" if self.simulated else self.label

    @cached_property
    def seen(self) -> RoadIndex:
        return RoadIndex(self.card.seen_signatures)

    @cached_property
    def seen_counts(self) -> Floats:
        """[2, entries of `seen`]: runs and failures in training."""
        entries = self.seen.entry_of
        return np.array([np.bincount(entries), np.bincount(entries, self.card.seen_failed)], float)

    def out_of_fold_logit(self, signatures: Floats) -> Floats:
        """Calibrated, for the training roads that have one; NaN for any other road."""
        if self.card.seen_out_of_fold is None:
            return np.full(len(signatures), np.nan)
        intercept, slope = self.card.calibration
        return intercept + slope * self.seen.means(signatures, self.card.seen_out_of_fold)

    def score(self, roads: Roads, identify: bool = False) -> Scores:
        return Scores.join([self.score_trace(trace(block), identify) for block in roads.blocks()])

    def expected_s(self, traced: Trace) -> float:
        """Roughly how long scoring these roads takes, erring on the slow side."""
        return self._check_s * max(len(traced.start_m) / 2, float(traced.length_m.sum()) / 300)

    def score_trace(self, traced: Trace, identify: bool = False) -> Scores:
        length_m = traced.length_m
        basis, duration_terms = np.ones((len(length_m), self.basis_size)), np.ones((len(length_m), 2, 3))
        duration_terms[:, :, 1], duration_terms[:, :, 2] = length_m[:, None], 0
        intercept, slope = self.card.calibration
        for rows, outputs in self._run(traced, self._outputs):
            basis[rows, 1] = intercept + slope * outputs["logit"]
            if "traits" in outputs:
                basis[rows, 2:] = outputs["traits"]
            if "drive_s" in outputs:
                duration_terms[rows, :, 2] = outputs["drive_s"]
        return Scores(traced.usable, basis, duration_terms, signatures_along(traced) if identify else None)

    def step_risk(self, road: Roads) -> Floats:
        """For one usable road, the chance that a car which reaches each equal step of it fails there."""
        ((_, outputs),) = self._run(trace(road), ["hazard"])
        return -np.expm1(-outputs["hazard"][0])

    def _run(self, traced: Trace, names: list[str]) -> Iterator[tuple[Ints | slice, dict[str, Floats]]]:
        if len(traced.start_m):
            for rows, steps in _portions(self.features(traced)):
                row, places = pack(steps, self.card.gap_steps)
                outputs = self._session.run(names, {"steps": row, "places": places})
                yield rows, dict(zip(names, outputs, strict=True))

    def _check(self) -> None:
        along_m = np.arange(200.0)
        scores = self.score(Roads.of([along_m[:50] + 0j, along_m + 15j * np.sin(along_m / 20)]), identify=True)
        if not (np.isfinite(scores.basis).all() and np.isfinite(scores.duration_terms).all()):
            raise ValueError("its scores are not finite")


def _portions(steps: Steps) -> Iterator[tuple[Ints | slice, Steps]]:
    """Groups of roads of like length, where one run would be too large."""
    counts = steps.counts
    if len(counts) * counts.max() <= _STEPS_PER_RUN:
        yield slice(None), steps
        return
    starts, longest_first = offsets_of(counts), np.argsort(-counts, kind="stable")
    while len(longest_first):
        rows, longest_first = np.split(longest_first, [max(_STEPS_PER_RUN // counts[longest_first[0]], 1)])
        yield rows, Steps(steps.values[:, ranges(starts[rows], counts[rows])], counts[rows])
