"""CSV with a row for each test and its control points in one cell, as Frenetic writes it.

The file in which the CPS competition describes a campaign's set-up is read here too.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from roadrank.arrays import Points
from roadrank.results.conditions import SET_UP_NUMBERS
from roadrank.results.readers import fields, points, values
from roadrank.results.readers.tables import CsvTable, NumberParser
from roadrank.results.testset import Result

SET_UP_FILE = "experiment_description.csv"  # the CPS competition writes one beside its tests
_ROAD_COLUMNS = ("roadpoints", "controlpoints", "points", "road")
_START_OF_POINTS = re.compile(rb"[\[(] *[\[(]")  # as in [(20, 30), (40, 35)]
_TUPLES_TO_LISTS = str.maketrans("()", "[]")


def read(path: PurePath, data: bytes) -> Iterator[Result]:
    if not _START_OF_POINTS.search(data):
        raise values.NotTests(
            "it has no header with the columns x and y, and no cell that lists a road's points"
        )
    table = CsvTable(data, _is_header_of_tests)
    numbers = NumberParser(table.delimiter)
    road_column = next(name for name in _ROAD_COLUMNS if name in table.names)
    has_index = not table.names[0]  # pandas writes its index first, and without a name
    with table.rows() as rows:
        for row_number, row in enumerate(rows, 1):
            cells = dict(zip(table.names, map(str.strip, row), strict=True))
            road = _road_in(cells.pop(road_column), road_column)
            facts = with_numbers(fields.facts_in(cells), numbers)
            index = row[0].strip() if has_index else ""
            default_id = index or f"{path.name}#{row_number}"
            yield fields.result_of(facts, road, default_id, default_campaign=path.stem)


def set_up(data: bytes) -> dict[str, float]:
    """The parts of a set-up that the first row of a SET_UP_FILE states."""
    table = CsvTable(data, _is_header_of_set_up)
    with table.rows() as rows:
        cells = dict(zip(table.names, next(rows, []), strict=False))
        facts = with_numbers(fields.facts_in(cells), NumberParser(table.delimiter))
        amounts = {name: values.amount(facts.get(name), name) for name in SET_UP_NUMBERS}
    return {name: amount for name, amount in amounts.items() if not math.isnan(amount)}


def with_numbers(facts: Mapping[str, object], numbers: NumberParser) -> dict[str, object]:
    """The facts, with the duration and the set-up parsed by the file's decimal mark."""
    parsed = dict(facts)
    for name in fields.AMOUNTS:
        text = str(facts.get(name, ""))
        if re.search(r"\d", text):
            parsed[name] = numbers.parse(text, name)
    return parsed


def _is_header_of_tests(names: list[str]) -> bool:
    return len(names) > 1 and any(name in names for name in _ROAD_COLUMNS)


def _is_header_of_set_up(names: list[str]) -> bool:
    aliases = {alias for name in SET_UP_NUMBERS for alias in fields.ALIASES[name]}
    return len(names) > 1 and not aliases.isdisjoint(names)


def _road_in(cell: str, column: str) -> Points:
    try:
        control_points = json.loads(cell.translate(_TUPLES_TO_LISTS))
    except json.JSONDecodeError as error:
        raise ValueError(
            f"its {column} must be a list of points, such as [(20, 30), (40, 35)]"
        ) from error
    return points.splined(points.road_of(control_points))
