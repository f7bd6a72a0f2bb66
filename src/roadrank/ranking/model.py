"""One ONNX file, run on roads."""

import copy
import timeit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import onnxruntime

from roadrank.arrays import Bools, Floats, Ints, offsets_of, ranges
from roadrank.errors import UserError
from roadrank.features.base import Steps, feature_set, pack
from roadrank.ranking.card import Card
from roadrank.results.conditions import SetUp
from roadrank.roads.geometry import Roads, Trace, trace
from roadrank.roads.identity import RoadIndex, signatures_along

_MOST_DRIVER_LOGIT = 5.0
_STEPS_PER_RUN = 12_000  # padded; keeps the network's memory small and steady whatever is asked


@dataclass(frozen=True)
class Scores:
    """What a model makes of some roads, before any history. All but `usable` cover the usable roads only."""

    usable: Bools
    basis: Floats  # [roads, 2 + drivers + traits]: 1, the calibrated logit, then what else adaptation may draw on
    # [roads, 2, 3]: if it passes and if it fails, 1, the length in m, and the seconds of planned driving
    duration_terms: Floats
    signatures: Floats | None
    drivers: int = 0  # how many known drivers' logits the basis holds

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
            parts[0].drivers,
        )

    def take(self, rows: Ints | Bools) -> "Scores":
        """Some of the usable roads."""
        basis = self.basis[rows]
        signatures = None if self.signatures is None else self.signatures[rows]
        return Scores(
            np.ones(len(basis), bool), basis, self.duration_terms[rows], signatures, self.drivers
        )


class Source(Protocol):
    """Where a model file comes from, such as a path or a registry."""

    @property
    def label(self) -> str: ...

    @property
    def read(self) -> Callable[[], bytes]: ...


def session_for(onnx_bytes: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would plan, and keep, a pattern for every new shape
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(onnx_bytes, options, providers=["CPUExecutionProvider"])


class Model:
    """Safe to call from several threads. Making one checks and warms it. It predicts for one of its drivers."""

    def __init__(self, onnx_bytes: bytes, label: str) -> None:
        self.label, self.onnx_bytes = label, onnx_bytes
        try:
            self._session = session_for(onnx_bytes)
            self.card = Card.from_metadata(self._session.get_modelmeta().custom_metadata_map)
            self.features = feature_set(self.card.features)
            widths = {output.name: output.shape[-1] for output in self._session.get_outputs()}
            self._outputs = [
                name for name in ("logit", "driver_logits", "traits", "drive_s") if name in widths
            ]
            self.has_step_risk = "hazard" in widths
            self._drivers = int(widths.get("driver_logits", 0))
            self._has_heads = len(self._session.get_inputs()) > 2
            self._calibrations = np.array([driver.calibration for driver in self.card.heads]).T
            self.basis_size = 2 + self._drivers + int(widths.get("traits", 0))
            self._use_driver(0)
            self._check()
            self._check_s = min(timeit.repeat(self._check, number=1, repeat=2))
        except Exception as error:  # onnxruntime's errors have no common base
            raise UserError(
                f"{label} is not a usable model: {str(error).strip().splitlines()[0][:300]}"
            ) from error

    @classmethod
    def load(cls, source: Source) -> "Model":
        return cls(source.read(), source.label)

    @property
    def simulated(self) -> bool:
        return bool(self.card.lineage.get("origin") == "simulated")

    @property
    def title(self) -> str:
        return f"{self.label} (trained on simulated results)" if self.simulated else self.label

    def for_head(self, number: int) -> "Model":
        if self.head is self.card.heads[number]:
            return self
        other = copy.copy(self)
        other._use_driver(number)
        return other

    def for_set_up(self, set_up: SetUp) -> "Model":
        """For the nearest driver that it knows."""
        return self.for_head(set_up.nearest([driver.set_up for driver in self.card.heads]))

    def _use_driver(self, number: int) -> None:
        self.head, self._number = self.card.heads[number], np.array([number])
        vars(self).pop("_own", None)

    @cached_property
    def seen(self) -> RoadIndex:
        """The roads that it was trained on, under any driver."""
        return RoadIndex(self.card.seen_signatures)

    @cached_property
    def _own(self) -> tuple[Bools, RoadIndex]:
        rows = self.card.seen_head == self._number
        return rows, RoadIndex(self.card.seen_signatures[rows])

    def trained_outcome(self, signatures: Floats) -> Floats:
        """The share of failing runs on each road in training, under this driver; NaN for any other road."""
        rows, index = self._own
        return index.means(signatures, self.card.seen_failed[rows].astype(float))

    def out_of_fold_logit(self, signatures: Floats) -> Floats:
        """Calibrated, for this driver's training roads that have one; NaN for any other road."""
        if self.card.seen_out_of_fold is None:
            return np.full(len(signatures), np.nan)
        (rows, index), (intercept, slope) = self._own, self.head.calibration
        return intercept + slope * index.means(signatures, self.card.seen_out_of_fold[rows])

    def out_of_fold_logits(self, signatures: Floats) -> Floats:
        """[roads, drivers]: the same under each of its drivers."""
        return np.column_stack(
            [self.for_head(n).out_of_fold_logit(signatures) for n in range(len(self.card.heads))]
        )

    def out_of_fold(self, scores: Scores) -> Scores:
        """With the logits of networks that were trained without these roads, where the file has them.

        The heads share their layers, so on such a road any other head could give the outcome away, and gets 0.
        """
        assert scores.signatures is not None
        logits, basis = self.out_of_fold_logits(scores.signatures), scores.basis.copy()
        own, scored = logits[:, self._number[0]], np.isfinite(logits).any(1)
        basis[:, 1] = np.where(np.isnan(own), basis[:, 1], own)
        if self._drivers:
            basis[scored, 2 : 2 + self._drivers] = np.minimum(
                np.nan_to_num(logits[scored]), _MOST_DRIVER_LOGIT
            )
        return replace(scores, basis=basis)

    def score(self, roads: Roads, identify: bool = False) -> Scores:
        return Scores.join([self.score_trace(trace(block), identify) for block in roads.blocks()])

    def expected_s(self, traced: Trace) -> float:
        """Roughly how long scoring these roads takes, erring on the slow side."""
        return self._check_s * max(len(traced.start_m) / 2, float(traced.length_m.sum()) / 300)

    def score_trace(self, traced: Trace, identify: bool = False) -> Scores:
        length_m = traced.length_m
        basis, duration_terms = (
            np.ones((len(length_m), self.basis_size)),
            np.ones((len(length_m), 2, 3)),
        )
        duration_terms[:, :, 1], duration_terms[:, :, 2] = length_m[:, None], 0
        (intercept, slope), (intercepts, slopes), traits = (
            self.head.calibration,
            self._calibrations,
            2 + self._drivers,
        )
        for rows, outputs in self._run(traced, self._outputs):
            basis[rows, 1] = intercept + slope * outputs["logit"]
            if (
                self._drivers
            ):  # a corner's logit is huge under every driver, and would drown what tells them apart
                basis[rows, 2:traits] = np.minimum(
                    intercepts + slopes * outputs["driver_logits"], _MOST_DRIVER_LOGIT
                )
            if "traits" in outputs:
                basis[rows, traits:] = outputs["traits"]
            if "drive_s" in outputs:
                duration_terms[rows, :, 2] = outputs["drive_s"]
        return Scores(
            traced.usable,
            basis,
            duration_terms,
            signatures_along(traced) if identify else None,
            self._drivers,
        )

    def step_risk(self, road: Roads) -> Floats:
        """For one usable road, the chance that a car which reaches each equal step of it fails there."""
        ((_, outputs),) = self._run(trace(road), ["hazard"])
        return -np.expm1(-outputs["hazard"][0])

    def _run(
        self, traced: Trace, names: list[str]
    ) -> Iterator[tuple[Ints | slice, dict[str, Floats]]]:
        if len(traced.start_m):
            for rows, steps in _portions(self.features(traced)):
                row, places = pack(steps, self.card.gap_steps)
                inputs = {"steps": row, "places": places} | (
                    {"driver": self._number} if self._has_heads else {}
                )
                outputs = self._session.run(names, inputs)
                yield rows, dict(zip(names, outputs, strict=True))

    def _check(self) -> None:
        along_m = np.arange(200.0)
        scores = self.score(
            Roads.of([along_m[:50] + 0j, along_m + 15j * np.sin(along_m / 20)]), identify=True
        )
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
        rows, longest_first = np.split(
            longest_first, [max(_STEPS_PER_RUN // counts[longest_first[0]], 1)]
        )
        yield rows, Steps(steps.values[:, ranges(starts[rows], counts[rows])], counts[rows])
