"""CSV with a row for each point. A test's own facts may stand on any or all of its rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np

from roadrank.results.readers import csv_tests, fields, values
from roadrank.results.readers.tables import Numbers, Table
from roadrank.results.testset import Result

_POINT = {
    "x": ("x", "xm"),
    "y": ("y", "ym"),
    "sequence": ("sequencenumber", "sequence", "seq", "pointindex", "point"),
}
_COLUMNS = (
    _POINT | fields.NAMES | {"date": ("date",)}
)  # a timestamp here is more likely the point's own
# Other columns that are about a point, and so cannot be what names the tests.
_ABOUT_A_POINT = re.compile(
    r"|[zst]m?|.*width.*|w(tr)?(left|right)m?|(heading|yaw|psi|kappa|curvature|speed|time|elevation).*"
)
_METRES = ("metres", "meters", "m")
_UNITS = {"x": _METRES, "y": _METRES, "test_duration": ("seconds", "sec", "s")}


@dataclass
class _Test:
    points: list[complex] = field(default_factory=list)
    sequence: list[float] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)


def read(path: PurePath, data: bytes) -> Iterator[Result]:
    try:
        table = Table(data, lambda names: all(set(names) & set(_POINT[axis]) for axis in "xy"))
    except values.NotTests:
        yield from csv_tests.read(path, data)
        return
    places, number, tests = _places(table), Numbers(table.delimiter), dict[str, _Test]()
    fact_places = [(name, place) for name, place in places.items() if name not in (*_POINT, "id")]
    with table.rows() as rows:
        for row in rows:
            if row[places["x"]].strip("([ ])") in _METRES:
                continue  # a row of units
            if not (
                test_id := " ".join(row[places["id"]].split()) if "id" in places else path.stem
            ):
                raise ValueError("the test's id is missing")
            test = tests.get(test_id) or tests.setdefault(test_id, _Test())
            test.points.append(
                complex(number(row[places["x"]], "x"), number(row[places["y"]], "y"))
            )
            if "sequence" in places:
                test.sequence.append(
                    Numbers(table.delimiter)(row[places["sequence"]], "the sequence number")
                )
            for name, place in fact_places:
                if (cell := row[place].strip()) and test.facts.setdefault(
                    name, cell
                ).lower() != cell.lower():
                    raise ValueError(
                        f"{test_id!r} has the {name} {cell!r} here and {test.facts[name]!r} earlier"
                    )
    if len(tests) > 1 and all(len(test.points) == 1 for test in tests.values()):
        raise ValueError(
            f"each row has another {table.header[places['id']]!r}; a test's rows must share a test_id"
        )
    number.check()
    for test_id, test in tests.items():
        try:
            yield _record(test_id, test, number)
        except ValueError as error:
            raise ValueError(f"test {test_id!r}: {error}") from error


def _places(table: Table) -> dict[str, int]:
    """Where each of our columns is."""
    places: dict[str, int] = {}
    for ours, aliases in _COLUMNS.items():
        if found := next((alias for alias in aliases if alias in table.names), None):
            cell = table.header[places.setdefault(ours, table.names.index(found))]
            if table.names.count(found) > 1:
                raise ValueError(f"line {table.line}: two columns are called {cell!r}")
            unit = re.search(r"[(\[](.+)[)\]]", cell)
            if unit and ours in _UNITS and values.plain(unit[1]) not in _UNITS[ours]:
                raise ValueError(f"line {table.line}: {cell!r} must be given in {_UNITS[ours][0]}")
    for place, cell in enumerate(table.header):
        if (
            "id" not in places
            and place not in places.values()
            and not _ABOUT_A_POINT.fullmatch(table.names[place])
        ):
            # Several roads could pass for one.
            raise ValueError(
                f"line {table.line}: there is no test_id column; if {cell!r} names the tests, call it that"
            )
    return places


def _record(test_id: str, test: _Test, number: Numbers) -> Result:
    road = np.array(test.points)
    if test.sequence:
        if len(set(test.sequence)) < len(test.sequence):
            raise ValueError(
                "two of its points have one sequence number; give each run an id of its own"
            )
        road = road[np.argsort(test.sequence)]
    return fields.record(csv_tests.with_numbers(test.facts, number), road, test_id)
