"""A version's recipe and verdict in words, for MLflow's UI."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from roadrank.text.escaping import markdown_text

_METRICS = {
    "cross_validated_auc": "cross-validated",
    "validation_auc": "validation",
    "test_auc": "test",
}
_OUTCOMES = {
    "judged": "Judged in a dry run",
    "forced": "Promoted by force",
    "restored": "Restored by a rollback",
}


def describe(tags: Mapping[str, str], decisions: Sequence[Mapping[str, Any]]) -> str:
    recipe = f"the {tags['experiment']} recipe" if "experiment" in tags else "its recipe"
    seed = f" with seed {tags['seed']}" if "seed" in tags else ""
    results = " ".join(tags[key] for key in ("results", "origin") if key in tags)
    sentences = [
        f"{tags.get('network', 'A network')}, trained by {recipe}{seed} on {results} results."
    ]
    metrics = json.loads(tags.get("metrics", "{}"))
    if aucs := [f"{metrics[key]:.3f} ({name})" for key, name in _METRICS.items() if key in metrics]:
        sentences.append(f"AUC {', '.join(aucs)}.")
    sentences += [_decision(decision) for decision in decisions[-3:]] or [
        "The gate has not judged it yet."
    ]
    # The UI shows this as Markdown, and a reason or a campaign's name must stay text.
    return "\n\n".join(markdown_text(text)[:1500] for text in sentences)


def _decision(decision: Mapping[str, Any]) -> str:
    text = f"{_OUTCOMES.get(decision['outcome'], decision['outcome'].capitalize())} on {decision['time'][:10]}"
    text += f", judged on {decision['basis']}." if decision.get("basis") else "."
    text += f" The reason given: {decision['reason']}." if decision.get("reason") else ""
    for check in decision.get("checks", ()):
        if not check["passed"] or check["name"] == "gain":
            text += f" The check of {check['name']} {'passed' if check['passed'] else 'failed'}: {check['detail']}."
    return text
