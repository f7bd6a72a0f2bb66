"""JSON: the competition's, SDC-Scissor's, the CPS competition's, and the `test_id`/`road_points`/`has_failed` form.

They differ only in where a test keeps each fact. A file holds one test, an array of tests, or one test to a line.
"""

import json
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np

from roadrank.arrays import Points
from roadrank.roads import spline
from roadrank.roads.geometry import MAX_LENGTH_M, MIN_LENGTH_M
from roadrank.roads.readers import values
from roadrank.roads.testset import NO_RESULT, Record

_BLANKS = re.compile(r"[\s,]*")
_ROADS = ("interpolatedpoints", "interpolatedroadpoints", "roadpoints")
_SIGNS_OF_A_TEST = {*_ROADS, "testid", "testoutcome", "hasfailed", "isvalid", "metadata"}
_SCISSOR_SET_UP = re.compile(r"RF_(\d+(?:-\d+)?)_OOB_(\d+(?:-\d+)?)_SPEED_(\d+)")


def read(path: PurePath, data: bytes) -> Iterator[Record]:
    text = data.decode("utf-8-sig")
    try:
        for number, (position, value, alone) in enumerate(_values(text), 1):
            if number == 1 and not (isinstance(value, dict) and _fields(value).keys() & _SIGNS_OF_A_TEST):
                raise values.NotTests("it holds no test: a test is a JSON object with road_points")
            try:
                yield _record(value, path.stem if alone else f"{path.name}#{number}", path.parent.name if alone else "")
            except (ValueError, OverflowError) as error:
                line = text.count("\n", 0, position) + 1
                raise ValueError(f"test {number} (line {line}): {error}") from error
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})") from error


def _values(text: str) -> Iterator[tuple[int, Any, bool]]:
    """Each test, its position, and whether it is the whole file. One at a time, since parsed points are bulky."""

    def after_blanks(position: int) -> int:
        return _BLANKS.match(text, position).end()  # type: ignore[union-attr]

    decoder, in_array = json.JSONDecoder(), False
    position = first = after_blanks(0)
    if position == len(text):
        raise ValueError("it is empty")
    while position < len(text):
        if text[position] == "[]"[in_array]:
            in_array, position = not in_array, after_blanks(position + 1)
        else:
            value, end = decoder.raw_decode(text, position)
            yield position, value, position == first and after_blanks(end) == len(text)
            position = after_blanks(end)
    if in_array:
        raise json.JSONDecodeError("the array of tests is cut short", text, position)


def _record(value: Any, default_id: str, folder: str) -> Record:
    test = _fields(value)
    meta = _fields(test.get("metadata") or {})
    facts = test | meta | _fields(meta.get("testinfo") or {}) | _fields(meta.get("runconfig") or {})
    test_id = test.get("id", facts.get("testid"))
    test_id = _fields(test_id).get("oid") if isinstance(test_id, dict) else test_id
    outcome = values.outcome(facts.get("testoutcome"))
    if "hasfailed" in facts:
        outcome = values.outcome_of_flag(facts["hasfailed"])
    duration_s = facts.get("testduration")
    if duration_s is None and isinstance(states := facts.get("executiondata"), list) and states:
        duration_s = states[-1][0] if isinstance(states[-1], list) and states[-1] else _fields(states[-1]).get("timer")
    if named := _SCISSOR_SET_UP.search(str(test_id)):
        facts = dict(zip(("rf", "oob", "maxspeed"), (n.replace("-", ".") for n in named.groups()), strict=True)) | facts
    valid = values.is_valid(facts.get("isvalid"), facts.get("testoutcome"))
    run_at, software = values.time_and_version(facts)
    return Record(
        id=default_id if test_id is None else str(test_id),
        road=_road(test),
        outcome=outcome if valid else NO_RESULT,
        duration_s=values.amount(duration_s, "test_duration"),
        campaign=folder if facts.get("campaign") is None else str(facts["campaign"]),
        simulated=bool(values.flag(facts.get("simulated"), "simulated")),
        risk_factor=values.amount(facts.get("rf"), "rf"),
        max_speed_kmh=values.amount(facts.get("maxspeed"), "max_speed"),
        oob_tolerance=values.amount(facts.get("oob"), "oob"),
        valid=valid,
        run_at=run_at,
        software=software,
    )


def _fields(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"expected a JSON object, not {str(value)[:40]!r}")
    return {values.plain(key): field for key, field in value.items()}


def _road(test: dict[str, Any]) -> Points:
    """The densest list of points. Where a simulator's file has only its control points, the spline through them."""
    lists = {name: test[name] for name in _ROADS if isinstance(test.get(name), list)}
    if not lists:
        raise ValueError("there is no list of road_points")
    points = max(lists.values(), key=len)
    road = _points(points)
    is_the_road = "hasfailed" in test or "metadata" in test or test.keys() == {"testid", "roadpoints"}
    if is_the_road or len(road) < 3 or isinstance(points[0], dict) or any(lists.get(name) for name in _ROADS[:2]):
        return road
    length_m = np.abs(np.diff(road)).sum()
    if not max(MIN_LENGTH_M, 2 * len(road)) < length_m <= MAX_LENGTH_M:  # unusable, or dense already
        return road
    return spline.through(road, max(int(length_m), 20) + 1)


def _points(points: list[Any]) -> Points:
    road = np.empty(len(points), complex)
    if not points:
        return road
    try:
        keys = {values.plain(key): key for key in points[0]} if isinstance(points[0], dict) else {"x": 0, "y": 1}
        if not isinstance(points[0], dict | list):
            raise TypeError(f"the first is {points[0]!r}")
        if "sequencenumber" in keys:
            points = sorted(points, key=lambda point: int(point[keys["sequencenumber"]]))
        x, y = keys["x"], keys["y"]
        road.real = np.array([point[x] for point in points], float)
        road.imag = np.array([point[y] for point in points], float)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"each of road_points needs a number for x and for y ({error})") from error
    return road


def result_in(data: bytes) -> tuple[int | None, float | None]:
    """The outcome and duration that a runner has written into a test's file, or None for each that it has not."""
    try:
        (_, value, _), *_ = _values(data.decode("utf-8-sig"))
        test = _fields(value)
        run = _record({key: test[key] for key in test.keys() - set(_ROADS)} | {"roadpoints": []}, "", "")
    except ValueError as error:
        raise ValueError(f"the runner left a test file that cannot be read: {error}") from error
    said = run.outcome != NO_RESULT or not run.valid or values.plain(str(test.get("testoutcome"))) == "error"
    return run.outcome if said else None, None if np.isnan(run.duration_s) else run.duration_s
