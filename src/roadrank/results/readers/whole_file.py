"""The facts that are read for a whole file at once, since one run alone may not settle them."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import Any

from roadrank.results.readers import fields, names, units, values
from roadrank.results.readers.fields import Facts
from roadrank.results.result import Result
from roadrank.text import times

log = logging.getLogger(__name__)

# The field of a result for each margin.
MARGINS = {"min_oob_distance": "min_oob_distance_m", "max_oob_percentage": "max_oob_share"}


def completed(path: PurePath, runs: Iterable[tuple[Result, Facts]]) -> list[Result]:
    """Each run with its time, its margins, and the set-up that it gives under a short name."""
    runs = list(runs)
    all_facts = [facts for _, facts in runs]
    day_first = times.day_comes_first(str(facts.get("run_at")) for facts in all_facts)
    short_names = [name for name in names.SET_UP_OF_SHORT_NAME if _is_set_up(path, name, all_facts)]
    margins = {field: _margins(path, name, all_facts) for name, field in MARGINS.items()}

    results = []
    for row, (run, facts) in enumerate(runs):
        added: dict[str, Any] = {
            field: column[row] for field, column in margins.items() if math.isfinite(column[row])
        }
        try:
            added["run_at"] = _run_at(facts, day_first)
            for short_name in short_names:
                name = names.SET_UP_OF_SHORT_NAME[short_name]
                if name not in facts:
                    added[name] = fields.amount(facts.get(short_name), name)
        except ValueError as error:
            raise ValueError(f"test {run.id!r}: {error}") from error
        results.append(run._replace(**added))
    return results


def _run_at(facts: Facts, day_first: bool | None) -> float:
    time = facts.get("run_at")
    if values.is_blank(time):
        return math.nan
    return times.parse_time(str(time), "the date of its run", day_first)


def _is_set_up(path: PurePath, short_name: str, all_facts: Sequence[Facts]) -> bool:
    """Runs share a set-up, whereas a measurement differs between them, or is a flag."""
    name = names.SET_UP_OF_SHORT_NAME[short_name]
    given = [facts.get(short_name) for facts in all_facts if name not in facts]
    runs_by_value = Counter(str(value) for value in given if not values.is_blank(value))
    if not runs_by_value:
        return False
    is_shared = len(runs_by_value) == 1 or min(runs_by_value.values()) > 1
    if is_shared and not all(map(values.is_flag, runs_by_value)):
        return True
    message = "%s: left out %s, which seems to be measured; if it is the set-up, call it %s"
    log.warning(message, path, short_name, name)
    return False


def _margins(path: PurePath, name: str, all_facts: Sequence[Facts]) -> list[float]:
    """A margin is optional, so one that cannot be read is NaN, and its result is kept."""
    margins = []
    errors = []
    for facts in all_facts:
        margin = math.nan
        if not values.is_blank(facts.get(name)):
            try:
                margin = units.converted(facts[name], name, _parse_margin)
            except ValueError as error:
                errors.append(error)
        margins.append(margin)
    if errors:
        log.warning("%s: left out %d of its margins: %s", path, len(errors), errors[0])
    return margins


def _parse_margin(text: str, name: str) -> float:
    """No margin reaches a thousand, so a comma in one is a decimal mark."""
    return values.number(text.replace(",", "."), name)
