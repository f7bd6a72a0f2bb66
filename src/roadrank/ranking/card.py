"""What a model's ONNX file says about itself, in its metadata."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from roadrank.arrays import Bools, Floats, Ints
from roadrank.results.conditions import UNKNOWN, SetUp
from roadrank.results.target import OUTCOME
from roadrank.roads.identity import SIGNATURE_SIZE, RoadIndex

# Format 1 has one head and no set-up. Format 3 has several heads, whose set-ups are lists of
# three numbers. Format 4 stores a set-up by name, with the user's parameters. 2 was never released.
FORMAT_VERSION = 4

# The head of a result that came with the starting weights, under a set-up that this model lacks.
NO_HEAD = -1

_FORMAT_KEY = "roadrank.format"
_CARD_KEY = "roadrank.card"
_SEEN_KEY = "roadrank.seen"
_SEEN_HEAD_KEY = "roadrank.seen_driver"
_OUT_OF_FOLD_KEY = "roadrank.out_of_fold"

_SEEN_TYPE = np.dtype([("signature", "<f4", SIGNATURE_SIZE), ("failed", "?")])
_SEEN_HEAD_TYPE = "i1"
_OUT_OF_FOLD_TYPE = "<f2"

Calibration = tuple[float, float]  # intercept and slope, from the network's logit to the true one


@dataclass(frozen=True)
class Head:
    """What a model knows of the results of one set-up."""

    set_up: SetUp = UNKNOWN
    calibration: Calibration = (0.0, 1.0)
    seconds: list[list[float]] | None = None  # see durations.py; None if trained without durations


@dataclass(frozen=True)
class Card:
    features: dict[str, Any]  # the feature set's config
    network: dict[str, Any]  # the network's config, from which training can rebuild it
    gap_steps: int  # empty steps that the network needs between two roads
    heads: list[Head] = field(default_factory=lambda: [Head()])  # the first is the default
    target: str = OUTCOME.name  # what it learned: see results/target.py
    lineage: dict[str, Any] = field(default_factory=dict)  # config, data, origin and commit
    metrics: dict[str, float] = field(default_factory=dict)

    # The fields below have a row for each result that shaped the model: by training, early
    # stopping or calibration, or through its starting weights.
    seen_signatures: Floats = field(
        default_factory=lambda: np.zeros((0, SIGNATURE_SIZE), np.float32)
    )
    seen_failed: Bools = field(default_factory=lambda: np.zeros(0, bool))
    seen_head: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    # The uncalibrated logit of a network that was trained without the result, or NaN.
    # Format 1 has none.
    seen_out_of_fold: Floats | None = None

    def with_out_of_fold(self, signatures: Floats, logit: Floats, head: Ints) -> "Card":
        """With these out-of-fold logits, each of which is for one road under one head."""
        out_of_fold = np.full(len(self.seen_failed), np.nan)
        for number in np.unique(head):
            given = head == number
            stored = self.seen_head == number
            index = RoadIndex(signatures[given])
            out_of_fold[stored] = index.means(self.seen_signatures[stored], logit[given])
        return replace(self, seen_out_of_fold=out_of_fold)

    def to_metadata(self) -> dict[str, str]:
        heads = [
            {"set_up": head.set_up.stated, "calibration": head.calibration, "seconds": head.seconds}
            for head in self.heads
        ]
        description = {
            "features": self.features,
            "network": self.network,
            "gap_steps": self.gap_steps,
            "heads": heads,
            "target": self.target,
            "lineage": self.lineage,
            "metrics": self.metrics,
        }
        seen = np.empty(len(self.seen_failed), _SEEN_TYPE)
        seen["signature"] = self.seen_signatures
        seen["failed"] = self.seen_failed

        metadata = {
            _FORMAT_KEY: str(FORMAT_VERSION),
            _CARD_KEY: json.dumps(description),
            _SEEN_KEY: _encode(seen),
            _SEEN_HEAD_KEY: _encode(self.seen_head.astype(_SEEN_HEAD_TYPE)),
        }
        if self.seen_out_of_fold is not None:
            metadata[_OUT_OF_FOLD_KEY] = _encode(self.seen_out_of_fold.astype(_OUT_OF_FOLD_TYPE))
        return metadata

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> "Card":
        if _FORMAT_KEY not in metadata:
            raise ValueError("it is an ONNX file, but not one that roadrank exported")
        version = int(metadata[_FORMAT_KEY])
        if version > FORMAT_VERSION:
            raise ValueError(f"it has model format {version}; upgrade roadrank to use it")

        description = json.loads(metadata[_CARD_KEY])
        seen = _decode(metadata[_SEEN_KEY], _SEEN_TYPE)
        if version == 1:
            seen_head = np.zeros(len(seen), np.int64)
        else:
            seen_head = _decode(metadata[_SEEN_HEAD_KEY], _SEEN_HEAD_TYPE).astype(np.int64)
        out_of_fold = None
        if _OUT_OF_FOLD_KEY in metadata:
            out_of_fold = _decode(metadata[_OUT_OF_FOLD_KEY], _OUT_OF_FOLD_TYPE).astype(float)

        return cls(
            features=description["features"],
            network=description["network"],
            gap_steps=description["gap_steps"],
            heads=_read_heads(description, version),
            target=description.get("target", OUTCOME.name),
            lineage=description["lineage"],
            metrics=description["metrics"],
            seen_signatures=seen["signature"].copy(),
            seen_failed=seen["failed"].copy(),
            seen_head=seen_head,
            seen_out_of_fold=out_of_fold,
        )


def _read_heads(description: dict[str, Any], version: int) -> list[Head]:
    if version == 1:
        return [_read_head(description, UNKNOWN)]
    if version == 3:
        return [_read_head(head, SetUp(*head["set_up"])) for head in description["drivers"]]
    return [_read_head(head, SetUp.from_stated(head["set_up"])) for head in description["heads"]]


def _read_head(stored: dict[str, Any], set_up: SetUp) -> Head:
    intercept, slope = stored["calibration"]
    return Head(set_up, (intercept, slope), stored["seconds"])


def _encode(array: NDArray[Any]) -> str:
    return base64.b64encode(array.tobytes()).decode()


def _decode(text: str, dtype: DTypeLike) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(text), dtype)
