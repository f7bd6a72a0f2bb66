"""The loader that MLflow's pyfunc flavour calls.

A copy of this file is stored with each version, beside a zipped copy of roadrank. The zipped copy
is used only where roadrank is not installed. So stored loaders call later releases, and the names
that this file imports from roadrank must keep working.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any


class RiskModel:
    """Predicts each test's risk under the model's default set-up, without a history."""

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

        roads = Roads.from_xy([_xy_pairs(points) for points in model_input["road_points"]])
        forecast = self._ranker.predict(self._ranker.model.score(roads))
        column = "nearness" if self._ranker.model.learned_margins else "risk"
        return model_input[["test_id"]].assign(**{column: forecast.risk})


def _xy_pairs(points: Any) -> list[Any]:
    """A point is a dict of x and y, or a sequence that starts with them. A road may be JSON."""
    if isinstance(points, str):
        points = json.loads(points)
    return [(point["x"], point["y"]) if isinstance(point, dict) else point[:2] for point in points]


def _load_pyfunc(path: str) -> RiskModel:
    """MLflow looks for a function of this name."""
    return RiskModel(Path(path))
