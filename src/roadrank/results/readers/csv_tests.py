"""CSV with a row for each test and its control points in one cell, as Frenetic writes; and a campaign's set-up."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from roadrank.results.readers import fields, points, values
from roadrank.results.readers.tables import Numbers, Table
from roadrank.results.testset import SET_UP, Result

SET_UP_FILE = "experiment_description.csv"  # the CPS competition writes one beside its tests
_ROADS = ("roadpoints", "controlpoints", "points", "road")


def read(path: PurePath, data: bytes) -> Iterator[Result]:
    if not re.search(rb"[\[(] *[\[(]", data):
        raise values.NotTests(
            "it has no header with the columns x and y, and no cell that lists a road's points"
        )
    table = Table(data, lambda names: len(names) > 1 and any(name in names for name in _ROADS))
    number, column = Numbers(table.delimiter), next(name for name in _ROADS if name in table.names)
    with table.rows() as rows:
        for count, row in enumerate(rows, 1):
            cells = dict(zip(table.names, map(str.strip, row), strict=True))
            try:
                control = json.loads(cells.pop(column).translate(str.maketrans("()", "[]")))
            except json.JSONDecodeError as error:
                raise ValueError(
                    f"its {column} must be a list of points, such as [(20, 30), (40, 35)]"
                ) from error
            facts = with_numbers(fields.facts_in(cells), number)
            index = (
                "" if table.names[0] else row[0].strip()
            )  # pandas leaves its index column without a name
            default_id = index or f"{path.name}#{count}"
            yield fields.record(
                facts, points.splined(points.road_of(control)), default_id, path.stem
            )


def set_up(data: bytes) -> dict[str, float]:
    table = Table(
        data,
        lambda names: (
            len(names) > 1 and any(set(names) & set(fields.NAMES[name]) for name in SET_UP)
        ),
    )
    with table.rows() as rows:
        facts = with_numbers(
            fields.facts_in(dict(zip(table.names, next(rows, []), strict=False))),
            Numbers(table.delimiter),
        )
        return {
            name: amount
            for name in SET_UP
            if not math.isnan(amount := values.amount(facts.get(name), name))
        }


def with_numbers(facts: Mapping[str, object], number: Numbers) -> dict[str, object]:
    amounts = {
        name: str(facts[name])
        for name in fields.AMOUNTS
        if re.search(r"\d", str(facts.get(name, "")))
    }
    return {**facts, **{name: number(text, name) for name, text in amounts.items()}}
