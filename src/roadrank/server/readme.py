"""The README of an exported submission, which describes its model from the model's own file."""

from collections.abc import Mapping
from typing import Any

from roadrank.ranking.model import Model
from roadrank.text.escaping import markdown_text

_TEMPLATE = """# {name}

A test prioritizer for the SDC testing competition, made with roadrank.

    docker build -t tool .
    docker run -p 4545:4545 tool -p 4545

## How it orders tests

A model scores each road from its shape, and the tests that are most likely to fail run first.
Their expected durations break near-ties. The results sent to `Initialize` adapt the scores to the
driver under test, without training the model again. It runs in ONNX Runtime, and needs no GPU and
no network access.

## The model

| Property | Value |
|---|---|
{rows}

The scores were measured on the model's own data when it was trained. Other roads and drivers will
give other figures.

`models/champion.onnx` is the model that comes with roadrank. It answers only if the tool is started
with a set-up, such as `--max-speed 50`, that the model above did not learn.
"""


def readme(model: Model, model_file: str, name: str) -> str:
    card = model.card
    set_ups = [str(head.set_up) for head in card.heads if head.set_up.stated]
    facts = {
        "File": f"{model_file}, {len(model.onnx_bytes) / 1e6:.1f} MB",
        "SHA-256": model.sha256,
        "Network": _class_and_settings(card.network),
        "Features": _class_and_settings(card.features),
        "Trained on": _training_results(card.lineage),
        "Predicts": "Nearness to failing" if model.learned_margins else "The chance of failing",
        "Set-ups": "; ".join(set_ups) or "None is stated",
    }
    for key, value in card.metrics.items():
        title = key.replace("_", " ").capitalize().replace("auc", "AUC")
        facts[title] = f"{value:.3f}"
    rows = [f"| {markdown_text(title)} | {markdown_text(fact)} |" for title, fact in facts.items()]
    return _TEMPLATE.format(name=markdown_text(name), rows="\n".join(rows))


def _class_and_settings(config: Mapping[str, Any]) -> str:
    _, _, class_name = str(config.get("_target_", "Unknown")).rpartition(".")
    settings = [f"{key}={value}" for key, value in config.items() if key != "_target_"]
    return f"{class_name} ({', '.join(settings)})" if settings else class_name


def _training_results(lineage: Mapping[str, Any]) -> str:
    if not lineage.get("results"):
        return "Unknown results"
    return f"{lineage['results']:,} {lineage.get('origin', 'real')} results"
