"""What a model's ONNX file says about itself, in its metadata."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.roads.identity import SIGNATURE_SIZE, RoadIndex

FORMAT_VERSION = 2
_OUT_OF_FOLD = "roadrank.out_of_fold"
_SEEN_ROW = np.dtype([("signature", "<f4", SIGNATURE_SIZE), ("failed", "?")])


@dataclass(frozen=True)
class Card:
    features: dict[str, Any]  # the feature set's config
    network: dict[str, Any]  # the network's config, from which training can rebuild it
    gap_steps: int  # empty steps that the network needs between two roads
    calibration: tuple[float, float] = (0.0, 1.0)  # intercept and slope, from the network's logit to the true one
    seconds: list[list[float]] | None = None  # see ranking/durations.py; None if trained without durations
    lineage: dict[str, Any] = field(default_factory=dict)  # config, data fingerprint, origin, commit
    metrics: dict[str, float] = field(default_factory=dict)
    # Every result that shaped the model: by training, early stopping, calibration, or through its initial weights.
    seen_signatures: Floats = field(default_factory=lambda: np.zeros((0, SIGNATURE_SIZE), np.float32))
    seen_failed: Bools = field(default_factory=lambda: np.zeros(0, bool))
    # For each of those, the uncalibrated logit of a network that was trained without it, or NaN. None in format 1.
    seen_out_of_fold: Floats | None = None

    def with_out_of_fold(self, signatures: Floats, logit: Floats) -> "Card":
        return replace(self, seen_out_of_fold=RoadIndex(signatures).means(self.seen_signatures, logit))

    def to_metadata(self) -> dict[str, str]:
        seen = np.empty(len(self.seen_failed), _SEEN_ROW)
        seen["signature"], seen["failed"] = self.seen_signatures, self.seen_failed
        plain = {f.name: getattr(self, f.name) for f in fields(self) if not f.name.startswith("seen_")}
        metadata = {
            "roadrank.format": str(FORMAT_VERSION),
            "roadrank.card": json.dumps(plain),
            "roadrank.seen": base64.b64encode(seen.tobytes()).decode(),
        }
        if self.seen_out_of_fold is not None:
            metadata[_OUT_OF_FOLD] = base64.b64encode(self.seen_out_of_fold.astype("<f2").tobytes()).decode()
        return metadata

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> "Card":
        if "roadrank.format" not in metadata:
            raise ValueError("it is an ONNX file, but not one that roadrank exported")
        if int(metadata["roadrank.format"]) > FORMAT_VERSION:
            raise ValueError(f"it has model format {metadata['roadrank.format']}; upgrade roadrank to use it")
        seen = np.frombuffer(base64.b64decode(metadata["roadrank.seen"]), _SEEN_ROW)
        plain = json.loads(metadata["roadrank.card"])
        if _OUT_OF_FOLD in metadata:
            plain["seen_out_of_fold"] = np.frombuffer(base64.b64decode(metadata[_OUT_OF_FOLD]), "<f2").astype(float)
        return cls(**plain, seen_signatures=seen["signature"].copy(), seen_failed=seen["failed"].copy())
