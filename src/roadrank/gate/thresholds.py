"""The gate's settings, which conf/gate/default.yaml explains."""

from pathlib import Path
from typing import Annotated

import yaml
from pydantic import Field
from pydantic.dataclasses import dataclass

from roadrank.errors import UserError
from roadrank.system.places import CONF_DIR
from roadrank.system.schemas import STRICT, validated


@dataclass(config=STRICT)
class Thresholds:
    significance: Annotated[float, Field(gt=0, le=0.5)]
    min_apfd_gain: float
    max_campaign_apfd_loss: float
    max_seconds_per_100_tests: float
    min_roads_of_each_outcome: Annotated[int, Field(ge=2)]
    ample_roads_of_each_outcome: int


def read_thresholds(which: str = "default") -> Thresholds:
    """From a name in conf/gate/ or a YAML file, whose values replace the defaults."""
    path = Path(which) if Path(which).is_file() else CONF_DIR / "gate" / f"{which}.yaml"
    try:
        values = yaml.safe_load((CONF_DIR / "gate" / "default.yaml").read_bytes()) | (
            yaml.safe_load(path.read_bytes()) or {}
        )
    except (OSError, TypeError, yaml.YAMLError) as error:
        raise UserError(
            f"the gate's thresholds in {which} cannot be read: {' '.join(str(error).split())}"
        ) from error
    return validated(Thresholds, values, "gate.")
