"""A tool's YAML file, which says what its networks take and give."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, FiniteFloat, with_config

from roadrank.errors import UserError
from roadrank.system.places import CONF_DIR
from roadrank.system.schemas import STRICT, validated
from roadrank.text.escaping import one_line

_TOOLS_DIR = CONF_DIR / "tools"

# steps is [roads, steps, channels], steps_by_channel is [roads, channels, steps], mask is
# [roads, steps] and all true, and road is [roads, channels that describe the whole road].
InputKind = Literal["steps", "steps_by_channel", "mask", "road"]
OutputKind = Literal[
    "chance_of_failing", "chance_of_passing", "logit_of_failing", "logit_of_passing"
]


@with_config(STRICT)
@dataclass(frozen=True)
class ToolNetwork:
    """One ONNX file. Its first output must be one number for each road."""

    output: OutputKind
    file: str | None = None
    inputs: list[InputKind] = field(default_factory=lambda: ["steps"])  # in the file's order
    # One for each channel of the feature set. The network gets (value - mean) / deviation.
    mean: list[FiniteFloat] | None = None
    deviation: list[Annotated[FiniteFloat, Field(gt=0)]] | None = None


@with_config(STRICT)
@dataclass(frozen=True)
class ToolDescription:
    name: Annotated[str, Field(min_length=1, max_length=100)]
    features: dict[str, Any]  # a feature set's config
    networks: Annotated[list[ToolNetwork], Field(min_length=1)]  # their chances are averaged
    set_up: str | None = None  # the named set-up of the results that it learned from

    def files(self, path: Path) -> list[Path]:
        """The file of each network, given one of the files or their folder."""
        if path.is_file() and len(self.networks) == 1:
            return [path]
        if not path.exists():
            raise UserError(f"there is no file or folder {path}")
        folder = path if path.is_dir() else path.parent
        files = []
        for network in self.networks:
            if network.file is None:
                raise UserError(f"give each network of {self.name} a `file` to find in {folder}")
            if not (folder / network.file).is_file():
                raise UserError(f"{self.name} needs {network.file}, which is not in {folder}")
            files.append(folder / network.file)
        return files


def read_tool(name_or_file: str) -> ToolDescription:
    """A description that comes with roadrank, or the user's own."""
    shipped = {path.stem: path for path in sorted(_TOOLS_DIR.glob("*.yaml"))}
    path = shipped.get(name_or_file.lower(), Path(name_or_file).expanduser())
    if not path.is_file():
        raise UserError(
            f"there is no tool {name_or_file!r}; give {', '.join(shipped)} or a YAML file"
        )
    try:
        values = yaml.safe_load(path.read_bytes())
        if not isinstance(values, dict):
            raise UserError("it must hold the keys name, features and networks")
        return validated(ToolDescription, values)
    except (yaml.YAMLError, UserError) as error:
        raise UserError(f"{path}: {one_line(str(error))}") from error
