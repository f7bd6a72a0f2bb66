"""The loader that MLflow's pyfunc flavour calls.

A copy of this file is stored with each version, beside a zipped copy of roadrank. The zipped copy
is used only where roadrank is not installed. So stored loaders call later releases, and the names
that this file imports from roadrank must keep working.
"""

import json
import logging
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

log = logging.getLogger(__name__)


class RiskModel:
    """Predicts each test's risk under the set-up that `params` states, without a history."""

    def __init__(self, model_file: Path) -> None:
        code_folder = model_file.parent / "code"
        sys.path.append(str(code_folder / "roadrank.zip"))
        if (code_folder / "plugins").is_dir():
            os.environ.setdefault("ROADRANK_PLUGINS", str(code_folder / "plugins"))
        from roadrank.ranking.model import Model
        from roadrank.ranking.ranker import Ranker

        self._ranker = Ranker.of(Model(model_file.read_bytes(), model_file.name))

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """Takes a table of `test_id` and `road_points`, and gives one of `test_id` and `risk`.

        A model that learned from margins alone gives `nearness` in place of `risk`.
        """
        from roadrank.roads.geometry import Roads

        ranker = self._ranker_for(params or {})
        roads = Roads.from_xy([_xy_pairs(points) for points in model_input["road_points"]])
        forecast = ranker.predict(ranker.model.score(roads))
        column = "nearness" if self._ranker.model.learned_margins else "risk"
        return model_input[["test_id"]].assign(**{column: forecast.risk})

    def _ranker_for(self, params: dict[str, Any]) -> Any:
        from mlflow.exceptions import MlflowException

        from roadrank.errors import UserError, require

        try:
            entries = [entry.partition("=") for entry in params.get("param") or []]
            require(all(key and value for key, _, value in entries), "param takes KEY=VALUE")
            ranker = self._ranker.with_set_up(
                risk_factor=params.get("risk_factor"),
                max_speed_kmh=params.get("max_speed_kmh"),
                oob_tolerance=params.get("oob_tolerance"),
                name=params.get("set_up") or None,
                params={key: value for key, _, value in entries},
            )
        except UserError as error:  # MLflow's server then answers 400, with the message
            raise MlflowException.invalid_parameter_value(str(error)) from error
        if ranker.notice:
            log.warning("%s", ranker.notice)
        return ranker


def _xy_pairs(points: Any) -> Any:
    """A point is a dict of x and y, or a sequence that starts with them. A road may be JSON.

    Anything else gives a road without points, whose risk is NaN.
    """
    try:
        if isinstance(points, str):
            points = json.loads(points)
        return np.array([_xy(point) for point in points], float)
    except (TypeError, ValueError, LookupError, OverflowError):
        return []


def _xy(point: Any) -> tuple[float, float]:
    if isinstance(point, dict):
        return float(point["x"]), float(point["y"])
    if isinstance(point, str):  # or else "12" would be the point (1, 2)
        raise TypeError("a point is not a text")
    return float(point[0]), float(point[1])


def _load_pyfunc(path: str) -> RiskModel:
    """MLflow looks for a function of this name."""
    return RiskModel(Path(path))
