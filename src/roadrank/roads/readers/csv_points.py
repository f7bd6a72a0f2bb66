"""CSV with a row for each point. A test's own facts may stand on any or all of its rows."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePath

import numpy as np

from roadrank.roads.readers import values
from roadrank.roads.testset import NO_RESULT, Record

# Our name for a column, then the plain names that it goes by, the likeliest first.
_COLUMNS = {
    "x": ("x", "xm"),
    "y": ("y", "ym"),
    "id": ("testid", "test", "roadid", "road", "testname", "name", "id"),
    "sequence": ("sequencenumber", "sequence", "seq", "pointindex", "point"),
    "outcome": ("testoutcome", "outcome", "result"),
    "has_failed": ("hasfailed", "failed"),
    "duration": ("testduration", "durations", "duration"),
    "campaign": ("campaign",),
    "simulated": ("simulated",),
    "risk_factor": ("riskfactor", "rf"),
    "max_speed_kmh": ("maxspeedkmh", "maxspeed"),
    "oob_tolerance": ("oobtolerance", "oob"),
    "is_valid": ("isvalid",),
    # A timestamp in a row of points is more likely that point's own.
    **{name: (name,) for name in (*values.TIMES, *values.VERSIONS) if name != "timestamp"},
}
_AMOUNTS = ("duration", "risk_factor", "max_speed_kmh", "oob_tolerance")
_METRES = ("metres", "meters", "m")
_UNITS = {"x": _METRES, "y": _METRES, "duration": ("seconds", "sec", "s")}
_LINES_BEFORE_HEADER = 50


@dataclass
class _Test:
    points: list[complex] = field(default_factory=list)
    sequence: list[float] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)


class _Numbers:
    """Reads a decimal point or a decimal comma, and holds a file to the one that it uses first."""

    def __init__(self) -> None:
        self._mark: str | None = None

    def __call__(self, text: str, name: str) -> float:
        if self._mark == "." or (self._mark is None and "." not in text and "," not in text):
            try:
                return float(text)
            except ValueError:
                pass
        digits = re.sub(r"[\s']", "", text).replace("\N{MINUS SIGN}", "-")
        if marks := re.findall(r"[.,]", digits):
            if (mark := self._mark or marks[-1]) != marks[-1]:
                raise ValueError(f"{name} is {text!r}, but earlier numbers have {mark!r} before their decimals")
            self._mark, digits = mark, digits.replace(",."[mark == ","], "").replace(",", ".")
        try:
            return float(digits)
        except ValueError:
            raise ValueError(f"{name} is {text!r}, which is not a number") from None


def read(path: PurePath, data: bytes) -> Iterator[Record]:
    lines = io.StringIO(data.decode("utf-8-sig"), newline="")
    header_line, delimiter, header = _header(lines)
    places = _places(header, header_line)
    fact_places = [(name, place) for name, place in places.items() if name not in ("x", "y", "id", "sequence")]
    tests: dict[str, _Test] = {}
    number, rows = _Numbers(), csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            if (
                not "".join(row).strip().strip("- ")
                or row == header
                or (row[0].startswith("#") and not "".join(row[1:]))
            ):
                continue
            if "".join(row[len(header) :]).strip():
                raise ValueError(f"it has {len(row)} cells, and the header {len(header)}")
            row += [""] * (len(header) - len(row))
            if row[0].strip(": ").lower() in ("total", "totals") or row[places["x"]].strip("([ ])") in _METRES:
                continue  # a spreadsheet's sums, or its units
            if not (test_id := row[places["id"]].strip() if "id" in places else path.stem):
                raise ValueError("the test's id is missing")
            test = tests.get(test_id) or tests.setdefault(test_id, _Test())
            test.points.append(complex(number(row[places["x"]], "x"), number(row[places["y"]], "y")))
            if "sequence" in places:
                test.sequence.append(number(row[places["sequence"]], "the sequence number"))
            for name, place in fact_places:
                if (cell := row[place].strip()) and test.facts.setdefault(name, cell).lower() != cell.lower():
                    raise ValueError(f"{test_id!r} has the {name} {cell!r} here and {test.facts[name]!r} earlier")
    except (ValueError, csv.Error) as error:
        raise ValueError(f"line {header_line + rows.line_num}: {error}") from error
    if len(tests) > 1 and all(len(test.points) == 1 for test in tests.values()):
        raise ValueError(f"each row has another {header[places['id']]!r}; a test's rows must share a test_id")
    for test_id, test in tests.items():
        try:
            yield _record(test_id, test, number)
        except ValueError as error:
            raise ValueError(f"test {test_id!r}: {error}") from error


def _header(lines: io.StringIO) -> tuple[int, str, list[str]]:
    """The first line that names x and y, whatever stands above it, and the separator under which it does."""
    for line_number, line in enumerate(islice(lines, _LINES_BEFORE_HEADER), 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:100_000].rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])
            if all(any(values.plain(cell) in _COLUMNS[axis] for cell in cells) for axis in "xy"):
                return line_number, delimiter, cells
    raise values.NotTests("it has no header with the columns x and y, parted by commas, semicolons, tabs or bars")


def _places(header: list[str], line: int) -> dict[str, int]:
    """Where each of our columns is."""
    names = [values.plain(cell) for cell in header]
    places: dict[str, int] = {}
    for ours, aliases in _COLUMNS.items():
        if found := next((alias for alias in aliases if alias in names), None):
            cell = header[places.setdefault(ours, names.index(found))]
            if names.count(found) > 1:
                raise ValueError(f"line {line}: two columns are called {cell!r}")
            unit = re.search(r"[(\[](.+)[)\]]", cell)
            if unit and ours in _UNITS and values.plain(unit[1]) not in _UNITS[ours]:
                raise ValueError(f"line {line}: {cell!r} must be given in {_UNITS[ours][0]}")
    others = [
        cell for place, cell in enumerate(header) if place not in places.values() and names[place] not in ("", "z")
    ]
    if "id" not in places and others:  # or several roads could pass for one
        raise ValueError(f"line {line}: there is no test_id column; if {others[0]!r} names the tests, call it that")
    return places


def _record(test_id: str, test: _Test, number: _Numbers) -> Record:
    road, facts = np.array(test.points), test.facts
    if test.sequence:
        if len(set(test.sequence)) < len(test.sequence):
            raise ValueError("two of its points have one sequence number; give each run an id of its own")
        road = road[np.argsort(test.sequence)]
    given = {name: number(facts[name], name) for name in _AMOUNTS if re.search(r"\d", facts.get(name, ""))}
    duration_s, risk_factor, max_speed_kmh, oob_tolerance = (
        values.amount(given.get(name, facts.get(name)), name) for name in _AMOUNTS
    )
    outcome = (
        values.outcome_of_flag(facts["has_failed"]) if "has_failed" in facts else values.outcome(facts.get("outcome"))
    )
    simulated = bool(values.flag(facts.get("simulated"), "simulated"))
    valid, (run_at, software) = (
        values.is_valid(facts.get("is_valid"), facts.get("outcome")),
        values.time_and_version(facts),
    )
    run = (outcome if valid else NO_RESULT, duration_s, facts.get("campaign", ""), simulated)
    return Record(test_id, road, *run, risk_factor, max_speed_kmh, oob_tolerance, valid, "", run_at, software)
