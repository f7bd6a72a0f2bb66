"""The gate's limits. conf/gate/default.yaml explains each setting and its default."""

from pathlib import Path
from typing import Annotated

import yaml
from pydantic import Field
from pydantic.dataclasses import dataclass

from roadrank.errors import UserError
from roadrank.system.places import CONF_DIR
from roadrank.system.schemas import STRICT, validated

# The two limits that are not settings. Both are set by judgement, and were not tuned.
# With data split by campaign, Student's t has one degree of freedom on two campaigns, and would
# pass almost nothing. Saying that there are too few is more useful.
MIN_CAMPAIGNS = 3
# A campaign or a set-up is checked alone if it has this many failing and passing roads. With
# fewer, the standard error rests on a handful of pairs.
MIN_SUBGROUP_ROADS = 5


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
    if not path.is_file():
        raise UserError(
            f"there is no file {name_or_file}; --gate takes a YAML file with lines such as "
            "`significance: 0.01`"
        )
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
