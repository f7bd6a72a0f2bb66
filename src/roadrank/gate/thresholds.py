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


def read_thresholds(name_or_file: str = "default") -> Thresholds:
    """The defaults, overridden by a YAML file or by the file of this name in conf/gate/."""
    path = Path(name_or_file)
    if not path.is_file():
        path = CONF_DIR / "gate" / f"{name_or_file}.yaml"
    defaults = yaml.safe_load((CONF_DIR / "gate" / "default.yaml").read_bytes())
    try:
        overrides = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())  # YAML's errors take several lines
        raise UserError(
            f"the gate's thresholds in {name_or_file} cannot be read: {cause}"
        ) from error
    if not isinstance(overrides, dict):
        raise UserError(f"{name_or_file} must hold lines such as `significance: 0.01`")
    return validated(Thresholds, defaults | overrides, "gate.")
