"""The record as a page: the failures by shape, and every test by nights."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Points
from roadrank.execution.timeline import FailurePlace, TestTimeline, Timeline, place_of_failure
from roadrank.reports.rendering import render
from roadrank.reports.tables import Table
from roadrank.results.result import FAILED, NO_RESULT, PASSED
from roadrank.results.trajectories import positions_of
from roadrank.text.times import format_time

# In the order of the page.
_STATUS_WORDS = {
    "new_failures": "new failure",
    "errors": "error",
    "flaky": "flaky",
    "still_failing": "still failing",
    "fixed": "fixed",
    "not_run": "not run",
    "passed": "passed",
}
# By eye. A drawing is 400 units wide, so that whole numbers are fine enough and keep a page small.
_DRAWING_UNITS = 400
_DRAWN_WIDTH = 340
_POINTS_DRAWN = 40
_NIGHT_WIDTH = 12
# Each outcome has a place of its own in a night's cell, so that it can be told without colour.
_MARKS = {FAILED: "0h10v16h-10z", NO_RESULT: "5h10v6h-10z", PASSED: "12h10v4h-10z"}
_OUTPUT_LINES = 12


class Row(NamedTuple):
    """One test as results.html shows it. Lines and marks are SVG path data."""

    id: str
    status: str
    versions: str
    road_line: str
    trajectory_line: str
    failure_marks: str
    error_marks: str
    pass_marks: str
    place: FailurePlace | None  # where it fails
    output: str


def results_page(
    timeline: Timeline, name: str, trajectories: Mapping[int, bytes], outputs: Mapping[int, str]
) -> str:
    """The trajectories and outputs are those of each test's `last_run`."""
    order = list(_STATUS_WORDS)
    tests = sorted(timeline.tests, key=lambda test: (order.index(test.status.name), test.id))
    rows = [_row(test, trajectories[test.last_run], outputs[test.last_run]) for test in tests]

    new = [row for row in rows if row.place and row.status == _STATUS_WORDS["new_failures"]]
    known = [row for row in rows if row.place and row.status != _STATUS_WORDS["new_failures"]]
    return render(
        "results.html",
        name=name,
        timeline=timeline,
        counts=Counter(row.status for row in rows),
        sections={"New failures": _by_shape(new), "Known failures": _by_shape(known)},
        errors=[row for row in rows if row.status == _STATUS_WORDS["errors"]],
        rows=rows,
        night_width=_NIGHT_WIDTH,
        nights_table=_nights_table(timeline),
    )


def versions_text(test: TestTimeline) -> str:
    if test.first_failed is None:
        return ""
    if test.last_passed is None:
        return f"never passed; first failed in {test.first_failed}"
    return f"last passed in {test.last_passed}; first failed in {test.first_failed}"


def _by_shape(rows: list[Row]) -> list[tuple[str, list[Row]]]:
    """The largest group first."""
    groups = defaultdict(list)
    for row in rows:
        assert row.place is not None
        groups[row.place.shape].append(row)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _row(test: TestTimeline, trajectory: bytes, output: str) -> Row:
    path = positions_of(test.road, trajectory)
    is_failing = test.first_failed is not None and test.status.name != "errors"
    return Row(
        id=test.id,
        status=_STATUS_WORDS[test.status.name],
        versions=versions_text(test),
        road_line=_line(test.road, test.road),
        trajectory_line=_line(path, test.road) if trajectory else "",
        failure_marks=_marks(test, FAILED),
        error_marks=_marks(test, NO_RESULT),
        pass_marks=_marks(test, PASSED),
        place=place_of_failure(test.road, trajectory) if is_failing else None,
        output="\n".join(output.splitlines()[-_OUTPUT_LINES:]),
    )


def _line(points: Points, road: Points) -> str:
    """In the frame that centres the road in its drawing."""
    corner = complex(road.real.min(), road.imag.min())
    extent = complex(np.ptp(road.real), np.ptp(road.imag))
    zoom = _DRAWN_WIDTH / max(extent.real, extent.imag, 1.0)

    kept = np.linspace(0, len(points) - 1, min(len(points), _POINTS_DRAWN)).round().astype(int)
    centred = (points[kept] - corner - extent / 2).conj()  # SVG's y axis points down
    drawn = centred * zoom + _DRAWING_UNITS / 2 * (1 + 1j)
    coordinates = drawn.view(float).round().astype(int)  # x and y in turn
    return "M" + " ".join(map(str, coordinates.tolist()))


def _marks(test: TestTimeline, outcome: int) -> str:
    nights = [night for night, outcomes in test.outcomes.items() if outcome in outcomes]
    return "".join(f"M{night * _NIGHT_WIDTH} {_MARKS[outcome]}" for night in nights)


def _nights_table(timeline: Timeline) -> Table:
    rows = []
    for number, night in enumerate(timeline.nights, 1):
        counts = [f"{count:,}" for count in (night.runs, night.failures, night.errors)]
        rows.append([str(number), format_time(night.started_at), str(night.software), *counts])
    header = ["Night", "Started (UTC)", "Software", "Runs", "Failures", "Errors"]
    return Table("Nights", header, rows, left=(1, 2))
