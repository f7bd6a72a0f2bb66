"""MLflow's loader. It is copied into each model's folder, beside a copy of roadrank for where none is installed."""

import json
import os
import sys
from pathlib import Path
from typing import Any


class RiskModel:
    def __init__(self, path: Path) -> None:
        code = path.parent / "code"
        sys.path.append(str(code / "roadrank.zip"))
        if (code / "plugins").is_dir():
            os.environ.setdefault("ROADRANK_PLUGINS", str(code / "plugins"))
        from roadrank.ranking.model import Model
        from roadrank.ranking.ranker import Ranker

        self._ranker = Ranker.of(Model(path.read_bytes(), path.name))

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """From a table of `test_id` and `road_points` to one of `test_id` and `risk`, in the same order."""
        from roadrank.roads.geometry import Roads

        roads = Roads.from_xy([_pairs(points) for points in model_input["road_points"]])
        return model_input[["test_id"]].assign(
            risk=self._ranker.predict(self._ranker.model.score(roads))[0]
        )


def _pairs(points: Any) -> list[Any]:
    points = json.loads(points) if isinstance(points, str) else points
    return [(point["x"], point["y"]) if isinstance(point, dict) else point[:2] for point in points]


def _load_pyfunc(path: str) -> RiskModel:
    return RiskModel(Path(path))
