"""The description of a model version in MLflow's UI: its recipe, metrics and latest decisions."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from roadrank.results.target import TARGET_KINDS
from roadrank.text.escaping import markdown_text

# MLflow's description column holds 5,000 characters. Three decisions of this length leave room
# for the two short paragraphs before them.
_DECISIONS_SHOWN = 3
_MAX_PARAGRAPH_LENGTH = 1500

_SPLIT_NAMES = {"cross_validated": "cross-validated", "validation": "validation", "test": "test"}
_OUTCOME_PHRASES = {
    "judged": "Evaluated in a dry run",
    "forced": "Promoted by force",
    "restored": "Restored by a rollback",
}


def describe(tags: Mapping[str, str], decisions: Sequence[Mapping[str, Any]]) -> str:
    """Markdown, in which users' text, such as a reason or a campaign's name, is escaped."""
    paragraphs = [_describe_training(tags)]
    metrics = json.loads(tags.get("metrics", "{}"))
    for kind in TARGET_KINDS.values():
        names = {f"{split}_{kind.metric_key}": name for split, name in _SPLIT_NAMES.items()}
        scores = [f"{metrics[key]:.3f} ({name})" for key, name in names.items() if key in metrics]
        if scores:
            title = kind.metric_title[0].upper() + kind.metric_title[1:]
            paragraphs.append(f"{title} {', '.join(scores)}.")
    if decisions:
        paragraphs += [_describe_decision(decision) for decision in decisions[-_DECISIONS_SHOWN:]]
    else:
        paragraphs.append("The gate has not evaluated it yet.")
    return "\n\n".join(markdown_text(text)[:_MAX_PARAGRAPH_LENGTH] for text in paragraphs)


def _describe_training(tags: Mapping[str, str]) -> str:
    if "tool" in tags:
        return f"The weights of {tags['tool']}. The roads that they were trained on are unknown."
    network = tags.get("network", "A network")
    recipe = f"the {tags['experiment']} recipe" if "experiment" in tags else "its recipe"
    if "seed" in tags:
        recipe += f" with seed {tags['seed']}"
    count_and_origin = " ".join(tags[key] for key in ("results", "origin") if key in tags)
    text = f"{network}, trained by {recipe} on {count_and_origin} results."
    if "trained_by" in tags:
        text += f" Trained by the user {tags['trained_by']}."
    return text


def _describe_decision(decision: Mapping[str, Any]) -> str:
    outcome = _OUTCOME_PHRASES.get(decision["outcome"], decision["outcome"].capitalize())
    date = decision["time"].partition("T")[0]
    user = f", by the user {decision['user']}" if "user" in decision else ""
    sentences = [f"{outcome} on {date}{user}."]
    if decision.get("basis"):
        sentences.append(f"It was compared on {decision['basis']}.")
    if decision.get("reason"):
        sentences.append(f"The reason given: {decision['reason']}.")
    for check in decision.get("checks", ()):
        if check["name"] == "gain" or not check["passed"]:
            result = "passed" if check["passed"] else "failed"
            sentences.append(f"The {check['name']} check {result}: {check['detail']}.")
    return " ".join(sentences)
