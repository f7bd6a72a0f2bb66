"""What a model's ONNX file says about itself, in its metadata."""

import base64
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.results.conditions import UNKNOWN, SetUp
from roadrank.roads.identity import SIGNATURE_SIZE, RoadIndex

FORMAT_VERSION = 3
NO_HEAD = (
    -1
)  # of a result that came with the starting weights, under a driver that this model does not have
_OUT_OF_FOLD, _SEEN_DRIVER = "roadrank.out_of_fold", "roadrank.seen_driver"
_SEEN_ROW = np.dtype([("signature", "<f4", SIGNATURE_SIZE), ("failed", "?")])

Calibration = tuple[float, float]  # intercept and slope, from the network's logit to the true one


@dataclass(frozen=True)
class Head:
    """What a model knows of the results of one set-up."""

    set_up: SetUp = UNKNOWN
    calibration: Calibration = (0.0, 1.0)
    seconds: list[list[float]] | None = (
        None  # see ranking/durations.py; None if trained without durations
    )


@dataclass(frozen=True)
class Card:
    features: dict[str, Any]  # the feature set's config
    network: dict[str, Any]  # the network's config, from which training can rebuild it
    gap_steps: int  # empty steps that the network needs between two roads
    heads: list[Head] = field(default_factory=lambda: [Head()])  # the first is the default
    lineage: dict[str, Any] = field(
        default_factory=dict
    )  # config, data fingerprint, origin, commit
    metrics: dict[str, float] = field(default_factory=dict)
    # Every result that shaped the model: by training, early stopping, calibration, or through its initial weights.
    seen_signatures: Floats = field(
        default_factory=lambda: np.zeros((0, SIGNATURE_SIZE), np.float32)
    )
    seen_failed: Bools = field(default_factory=lambda: np.zeros(0, bool))
    seen_head: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    # For each of those, the uncalibrated logit of a network that was trained without it, or NaN. None in format 1.
    seen_out_of_fold: Floats | None = None

    def with_out_of_fold(self, signatures: Floats, logit: Floats, driver: Ints) -> "Card":
        out_of_fold = np.full(len(self.seen_failed), np.nan)
        for number in np.unique(driver):
            given, own = driver == number, self.seen_head == number
            out_of_fold[own] = RoadIndex(signatures[given]).means(
                self.seen_signatures[own], logit[given]
            )
        return replace(self, seen_out_of_fold=out_of_fold)

    def to_metadata(self) -> dict[str, str]:
        seen = np.empty(len(self.seen_failed), _SEEN_ROW)
        seen["signature"], seen["failed"] = self.seen_signatures, self.seen_failed
        plain = {
            f.name: getattr(self, f.name) for f in fields(self) if not f.name.startswith("seen_")
        }
        plain["drivers"] = plain.pop("heads")
        arrays = {"roadrank.seen": seen, _SEEN_DRIVER: self.seen_head.astype("i1")}
        if self.seen_out_of_fold is not None:
            arrays[_OUT_OF_FOLD] = self.seen_out_of_fold.astype("<f2")
        metadata = {
            "roadrank.format": str(FORMAT_VERSION),
            "roadrank.card": json.dumps(plain, default=asdict),
        }
        return metadata | {
            key: base64.b64encode(array.tobytes()).decode() for key, array in arrays.items()
        }

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> "Card":
        if "roadrank.format" not in metadata:
            raise ValueError("it is an ONNX file, but not one that roadrank exported")
        if (version := int(metadata["roadrank.format"])) > FORMAT_VERSION:
            raise ValueError(f"it has model format {version}; upgrade roadrank to use it")

        def array(key: str, kind: Any) -> Any:
            return np.frombuffer(base64.b64decode(metadata[key]), kind)

        seen, plain = array("roadrank.seen", _SEEN_ROW), json.loads(metadata["roadrank.card"])
        if version < 3:  # it has one driver
            plain["drivers"] = [
                {
                    "set_up": (),
                    "calibration": plain.pop("calibration"),
                    "seconds": plain.pop("seconds"),
                }
            ]
        plain["heads"] = [
            Head(**own | {"set_up": SetUp(*own["set_up"])}) for own in plain.pop("drivers")
        ]
        plain["seen_head"] = (
            np.zeros(len(seen)) if version < 3 else array(_SEEN_DRIVER, "i1")
        ).astype(np.int64)
        if _OUT_OF_FOLD in metadata:
            plain["seen_out_of_fold"] = array(_OUT_OF_FOLD, "<f2").astype(float)
        return cls(
            **plain, seen_signatures=seen["signature"].copy(), seen_failed=seen["failed"].copy()
        )
