"""One ONNX file, run on roads."""

import copy
import hashlib
import timeit
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np
import onnxruntime

from roadrank.arrays import Floats, Ints, offsets_of, ranges
from roadrank.errors import UserError
from roadrank.features.base import Steps, feature_set, pack
from roadrank.ranking.blending import HEAD_SET_UPS, blended_logit
from roadrank.ranking.card import Card, Head
from roadrank.ranking.scores import DurationTerms, Scores
from roadrank.ranking.seen import SeenRoads
from roadrank.results.conditions import SetUp
from roadrank.results.target import MARGIN
from roadrank.roads.geometry import Roads, Trace, trace
from roadrank.roads.identity import RoadIndex, signatures_along

# The names of the network's outputs. Stored model files fix them.
_LOGIT = "logit"
_HEAD_LOGITS = "driver_logits"
_AUXILIARY_OUTPUTS = "traits"
_DRIVE_S = "drive_s"
_HAZARD = "hazard"

# A sharp corner has a huge logit under every head, which would hide how the heads differ.
# Set by judgement: a logit of 5 is already a risk of 99.3%.
_MAX_HEAD_LOGIT = 5.0

# Padded steps in one call of the network, which bounds its memory. Set by judgement: it is about
# 240 roads of 200 m under the default features.
_MAX_STEPS_PER_CALL = 12_000

# The two roads that every model is checked and timed on: a straight and a winding one.
_ALONG_M = np.arange(200.0)
_PROBE_ROADS = Roads.of([_ALONG_M[:50] + 0j, _ALONG_M + 15j * np.sin(_ALONG_M / 20)])
_PROBE_LENGTH_M = 300  # their total length, rounded up


class ModelSource(Protocol):
    """Where a model file comes from, such as a path or a registry."""

    @property
    def label(self) -> str: ...

    @property
    def read(self) -> Callable[[], bytes]: ...


def session_for(onnx_bytes: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would plan, and keep, a pattern for every new shape
    options.log_severity_level = 4  # fatal errors only, since the others are raised
    return onnxruntime.InferenceSession(onnx_bytes, options, providers=["CPUExecutionProvider"])


class Model:
    """A model file, set to one of its heads. It is safe to call from several threads.

    Making one checks the file and warms up the runtime.
    """

    def __init__(self, onnx_bytes: bytes, label: str) -> None:
        self.label = label
        self.onnx_bytes = onnx_bytes
        self.head_number = 0
        # A set-up that it answers for without a head of its own.
        self._blended_set_up: SetUp | None = None
        try:
            self._open()
            self._score_probe_roads()
            self._probe_s = min(timeit.repeat(self._score_probe_roads, number=1, repeat=2))
        except Exception as error:  # onnxruntime's errors have no common base
            reason = str(error).strip().partition("\n")[0][:300]
            raise UserError(f"{label} is not a usable model: {reason}") from error

    def _open(self) -> None:
        self._session = session_for(self.onnx_bytes)
        self.card = Card.from_metadata(self._session.get_modelmeta().custom_metadata_map)
        self.features = feature_set(self.card.features)
        self._seen_roads = SeenRoads(self.card)

        widths = {output.name: output.shape[-1] for output in self._session.get_outputs()}
        wanted = (_LOGIT, _HEAD_LOGITS, _AUXILIARY_OUTPUTS, _DRIVE_S)
        self._output_names = [name for name in wanted if name in widths]
        self._head_logit_count = int(widths.get(_HEAD_LOGITS, 0))
        self._auxiliary_count = int(widths.get(_AUXILIARY_OUTPUTS, 0))
        self.has_step_risk = _HAZARD in widths
        self._takes_head_number = any(each.name == "driver" for each in self._session.get_inputs())

        calibrations = [head.calibration for head in self.card.heads]
        self._head_intercepts, self._head_slopes = np.array(calibrations).T
        set_ups = [head.set_up for head in self.card.heads]
        self.blends_heads = set(set_ups) == set(HEAD_SET_UPS) and _HEAD_LOGITS in widths
        if self.blends_heads:
            self._blended_columns = [set_ups.index(set_up) for set_up in HEAD_SET_UPS]

    def _score_probe_roads(self) -> None:
        scores = self.score(_PROBE_ROADS, identify=True)
        outputs = (
            scores.logit,
            scores.head_logits,
            scores.auxiliary_outputs,
            scores.duration_terms.passing_drive_s,
            scores.duration_terms.failing_drive_s,
        )
        if not all(np.isfinite(output).all() for output in outputs):
            raise ValueError("its scores are not finite")

    @classmethod
    def load(cls, source: ModelSource) -> "Model":
        return cls(source.read(), source.label)

    @property
    def sha256(self) -> str:
        """Of the file, by which a model is known whatever its label."""
        return hashlib.sha256(self.onnx_bytes).hexdigest()

    @property
    def simulated(self) -> bool:
        return bool(self.card.lineage.get("origin") == "simulated")

    @property
    def training_roads_unknown(self) -> bool:
        """True of another tool's weights, which may have seen any road although `seen` is empty."""
        return bool(self.card.lineage.get("training_roads") == "unknown")

    @property
    def learned_margins(self) -> bool:
        """Whether its scores are a nearness to failing, and so no chance of failing."""
        return self.card.target == MARGIN.name

    @property
    def title(self) -> str:
        return f"{self.label} (trained on simulated results)" if self.simulated else self.label

    @property
    def head(self) -> Head:
        """The head in use. For a blend it is the nearest, with the set-up that is answered for."""
        head = self.card.heads[self.head_number]
        if self._blended_set_up is None:
            return head
        return replace(head, set_up=self._blended_set_up)

    def for_head(self, number: int) -> "Model":
        """The same file and session, set to another head."""
        if number == self.head_number and self._blended_set_up is None:
            return self
        other = copy.copy(self)
        other.head_number = number
        other._blended_set_up = None
        return other

    def for_set_up(self, set_up: SetUp) -> "Model":
        """Set to the head whose set-up is nearest to this one.

        A model with the shipped one's heads blends them instead, and so answers for any numbers.
        """
        blends = self.blends_heads and bool(set_up.stated)
        if blends:
            set_up = SetUp.from_stated(set_up.completed().numbers)
        nearest = self.for_head(set_up.nearest([head.set_up for head in self.card.heads]))
        if not blends or set_up == nearest.head.set_up:
            return nearest
        blend = copy.copy(nearest)
        blend._blended_set_up = set_up
        return blend

    @property
    def seen(self) -> RoadIndex:
        """The roads that it was trained on, under any set-up."""
        return self._seen_roads.index

    def trained_outcome(self, signatures: Floats) -> Floats:
        """Each road's share of failing runs in this head's training results, or NaN."""
        return self._seen_roads.means(self.head_number, signatures, self.card.seen_failed)

    def out_of_fold_logit(self, signatures: Floats) -> Floats:
        """The calibrated out-of-fold logit of this head's training roads, and NaN for others."""
        if self.card.seen_out_of_fold is None:
            return np.full(len(signatures), np.nan)
        intercept, slope = self.head.calibration
        raw = self._seen_roads.means(self.head_number, signatures, self.card.seen_out_of_fold)
        logit = intercept + slope * raw
        if self._blended_set_up is None:
            return logit
        # The other heads have no out-of-fold logit for these roads, so this one stands for them.
        return blended_logit(np.tile(logit[:, None], len(HEAD_SET_UPS)), self._blended_set_up)

    def out_of_fold_logits(self, signatures: Floats) -> Floats:
        """[roads, heads]: `out_of_fold_logit` under each head."""
        models = [self.for_head(number) for number in range(len(self.card.heads))]
        return np.column_stack([model.out_of_fold_logit(signatures) for model in models])

    def out_of_fold(self, scores: Scores) -> Scores:
        """These scores, with out-of-fold logits for the training roads that have them.

        The heads share their layers, so any head could give away the outcome of a training road.
        A head that has no out-of-fold logit for such a road therefore gets 0.
        """
        assert scores.signatures is not None
        held_out = self.out_of_fold_logits(scores.signatures)
        of_this_head = self.out_of_fold_logit(scores.signatures)
        logit = np.where(np.isnan(of_this_head), scores.logit, of_this_head)

        head_logits = scores.head_logits.copy()
        if self._head_logit_count:
            trained_on = np.isfinite(held_out).any(axis=1)
            replacements = np.nan_to_num(held_out[trained_on])
            head_logits[trained_on] = np.minimum(replacements, _MAX_HEAD_LOGIT)
        return replace(scores, logit=logit, head_logits=head_logits)

    def score(self, roads: Roads, identify: bool = False) -> Scores:
        """`identify` adds the signatures, by which a history recognises a road."""
        return Scores.join([self.score_trace(trace(block), identify) for block in roads.blocks()])

    def score_trace(self, traced: Trace, identify: bool = False) -> Scores:
        count = len(traced.length_m)
        outputs = self._run(traced, self._output_names) if count else {_LOGIT: np.zeros(0)}

        intercept, slope = self.head.calibration
        logit = intercept + slope * outputs[_LOGIT]

        if _HEAD_LOGITS in outputs:
            calibrated = self._head_intercepts + self._head_slopes * outputs[_HEAD_LOGITS]
            head_logits = np.minimum(calibrated, _MAX_HEAD_LOGIT)
            if self._blended_set_up is not None:
                logit = blended_logit(calibrated[:, self._blended_columns], self._blended_set_up)
        else:
            head_logits = np.zeros((count, self._head_logit_count))

        if _AUXILIARY_OUTPUTS in outputs:
            auxiliary_outputs = outputs[_AUXILIARY_OUTPUTS]
        else:
            auxiliary_outputs = np.zeros((count, self._auxiliary_count))

        drive_s: Floats = outputs[_DRIVE_S] if _DRIVE_S in outputs else np.zeros((count, 2))
        passing_drive_s, failing_drive_s = drive_s.T

        return Scores(
            usable=traced.usable,
            logit=logit.astype(np.float64),
            head_logits=head_logits,
            auxiliary_outputs=auxiliary_outputs,
            duration_terms=DurationTerms(traced.length_m, passing_drive_s, failing_drive_s),
            signatures=signatures_along(traced) if identify else None,
        )

    def expected_s(self, traced: Trace) -> float:
        """Roughly how long scoring these roads takes, erring on the slow side."""
        by_count = len(traced.length_m) / len(_PROBE_ROADS)
        by_length = float(traced.length_m.sum()) / _PROBE_LENGTH_M
        return self._probe_s * max(by_count, by_length)

    def step_risk(self, road: Roads) -> Floats:
        """For each equal step of one usable road, the chance that a car fails once it is there."""
        (hazard,) = self._run(trace(road), [_HAZARD])[_HAZARD]
        return np.asarray(-np.expm1(-hazard))

    def _run(self, traced: Trace, names: list[str]) -> dict[str, Floats]:
        """These outputs of the network, with a row for each usable road."""
        steps = self.features(traced)
        groups = _groups_of_like_length(steps.counts)
        if len(groups) == 1:
            return self._call_network(steps, names)

        starts = offsets_of(steps.counts)
        parts = []
        for rows in groups:
            columns = ranges(starts[rows], steps.counts[rows])
            group = Steps(steps.values[:, columns], steps.counts[rows])
            parts.append(self._call_network(group, names))
        original_order = np.concatenate(groups).argsort()
        return {
            name: np.concatenate([part[name] for part in parts])[original_order] for name in names
        }

    def _call_network(self, steps: Steps, names: list[str]) -> dict[str, Floats]:
        packed, places = pack(steps, self.card.gap_steps)
        inputs = {"steps": packed, "places": places}
        if self._takes_head_number:
            inputs["driver"] = np.array([self.head_number], np.int64)
        return dict(zip(names, self._session.run(names, inputs), strict=True))


def _groups_of_like_length(step_counts: Ints) -> list[Ints]:
    """The rows of the roads for each call of the network, which pads them to the longest."""
    if len(step_counts) * step_counts.max() <= _MAX_STEPS_PER_CALL:
        return [np.arange(len(step_counts))]
    groups = []
    remaining = np.argsort(-step_counts, kind="stable")
    while len(remaining):
        size = max(_MAX_STEPS_PER_CALL // step_counts[remaining[0]], 1)
        groups.append(remaining[:size])
        remaining = remaining[size:]
    return groups
