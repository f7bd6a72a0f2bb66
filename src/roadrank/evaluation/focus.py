"""Which tool a comparison is about."""

from collections.abc import Sequence

from roadrank.errors import require
from roadrank.evaluation.engine import Tool
from roadrank.evaluation.tools import (
    BoostingBaseline,
    FunctionTool,
    GrpcTool,
    RandomBaseline,
    RuleBaseline,
)
from roadrank.registry.refs import SHIPPED


def own_tools(tools: Sequence[Tool]) -> list[str]:
    """The labels of the user's functions and services, or else of their recipes and models."""
    written = [tool.label for tool in tools if isinstance(tool, FunctionTool | GrpcTool)]
    trained = [
        tool.label
        for tool in tools
        if not isinstance(tool, RuleBaseline | RandomBaseline | BoostingBaseline)
    ]
    return written or [label for label in trained if label != SHIPPED] or trained


def find_focus(name: str | None, labels: Sequence[str]) -> str | None:
    """The label that is this name, or else the only one that holds it."""
    if name is None or name in labels:
        return name
    matches = [label for label in labels if name in label]
    require(
        len(matches) == 1,
        f"--focus must name one tool, and {name!r} does not; there are {', '.join(labels)}",
    )
    return matches[0]
