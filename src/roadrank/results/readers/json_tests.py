"""JSON: the competition's, SDC-Scissor's, the CPS competition's tests and logs, DeepJanus's, and bare lists of points.

They differ only in where a test keeps each fact. A file holds one test, an array of tests, or one test to a line.
"""

import json
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np

from roadrank.arrays import Points
from roadrank.results.readers import fields, points, values
from roadrank.results.readers.states import with_driving
from roadrank.results.testset import NO_RESULT, SET_UP, Result

_BLANKS = re.compile(r"[\s,]*")
_ROADS = ("interpolatedpoints", "interpolatedroadpoints", "samplenodes", "roadpoints")
_SIGNS_OF_A_TEST = {*_ROADS, "testoutcome", "hasfailed", "isvalid", "metadata", "m1"}
_SCISSOR_SET_UP = re.compile(r"RF_(\d+(?:-\d+)?)_OOB_(\d+(?:-\d+)?)_SPEED_(\d+)")


def read(path: PurePath, data: bytes) -> Iterator[Result]:
    text = data.decode("utf-8-sig")
    try:
        for number, (position, value, alone) in enumerate(_values(text), 1):
            if number == 1 and _is_a_point(value):
                yield Result(path.stem, points.road_of(json.loads(text)), campaign=path.parent.name)
                return
            if number == 1 and not _is_a_test(value):
                raise values.NotTests("it holds no test: a test is a JSON object with road_points")
            default_id, folder = (
                (path.stem, path.parent.name) if alone else (f"{path.name}#{number}", "")
            )
            try:
                test = _fields(value)
                if "m1" in test:  # DeepJanus's pair of roads on either side of the boundary
                    yield from (
                        _record(_fields(test[m]) | {"id": f"{default_id}/{m}"}, "", folder)
                        for m in ("m1", "m2")
                        if m in test
                    )
                else:
                    yield _record(_from_log(test) if _is_a_log(test) else test, default_id, folder)
            except (ValueError, OverflowError) as error:
                line = text.count("\n", 0, position) + 1
                raise ValueError(f"test {number} (line {line}): {error}") from error
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})"
        ) from error


def result_in(data: bytes) -> tuple[int | None, float | None]:
    """The outcome and duration that a runner has written into a test's file, or None for each that it has not."""
    try:
        (_, value, _), *_ = _values(data.decode("utf-8-sig"))
        facts = _facts(_fields(value))
        run = fields.record(facts, np.zeros(0, complex), "")
    except ValueError as error:
        raise ValueError(f"the runner left a test file that cannot be read: {error}") from error
    said = (
        run.outcome != NO_RESULT
        or not run.valid
        or values.plain(str(facts.get("outcome"))) == "error"
    )
    return run.outcome if said else None, None if np.isnan(run.duration_s) else run.duration_s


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


def _is_a_point(value: Any) -> bool:
    if isinstance(value, dict):
        return {"x", "y"} <= _fields(value).keys() <= {"x", "y", "z", "width", "sequencenumber"}
    return (
        isinstance(value, list)
        and 2 <= len(value) <= 4
        and all(isinstance(part, int | float) for part in value)
    )


def _is_a_test(value: Any) -> bool:
    """Reports on tests name them too, so an id counts only where there is nothing else."""
    test = _fields(value) if isinstance(value, dict) else {}
    return bool(test.keys() & _SIGNS_OF_A_TEST) or _is_a_log(test) or test.keys() == {"testid"}


def _is_a_log(test: dict[str, Any]) -> bool:
    return isinstance(test.get("road"), dict) and isinstance(test.get("records"), list)


def _from_log(log: dict[str, Any]) -> dict[str, Any]:
    """Its `success` only says that the simulator did not crash."""
    states = [_fields(state) for state in log["records"]]
    info, nodes = _fields(log.get("info") or {}), _fields(log["road"]).get("nodes")
    test = {"id": info.get("id"), "timestamp": info.get("starttime"), "interpolatedpoints": nodes}
    failed = any(values.flag(state.get("isoob"), "is_oob") for state in states)
    return test | {"hasfailed": failed if states else None, "executiondata": states}


def _record(test: dict[str, Any], default_id: str, folder: str) -> Result:
    return with_driving(fields.record(_facts(test), _road(test), default_id, folder), test)


def _facts(test: dict[str, Any]) -> dict[str, object]:
    meta = _fields(test.get("metadata") or {})
    inner = [_fields(meta.get(name) or {}) for name in ("testinfo", "runconfig")]
    facts = fields.facts_in(test | meta | inner[0] | inner[1])
    own_id = _fields(test["id"]).get("oid") if isinstance(test.get("id"), dict) else test.get("id")
    if own_id not in (None, ""):
        facts["id"] = own_id
    if isinstance(states := test.get("executiondata"), list) and states:
        last_s = (
            states[-1][0]
            if isinstance(states[-1], list) and states[-1]
            else _fields(states[-1]).get("timer")
        )
        facts.setdefault("test_duration", last_s)
    if isinstance(margin := test.get("distancetoboundary"), int | float):
        facts.setdefault("has_failed", margin < 0)
    if named := _SCISSOR_SET_UP.search(str(facts.get("id"))):
        risk_factor, oob_tolerance, max_speed_kmh = (
            number.replace("-", ".") for number in named.groups()
        )
        facts = dict(zip(SET_UP, (risk_factor, max_speed_kmh, oob_tolerance), strict=True)) | facts
    return facts


def _fields(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"expected a JSON object, not {str(value)[:40]!r}")
    return {values.plain(key): field for key, field in value.items()}


def _road(test: dict[str, Any]) -> Points:
    """The densest list of points. Where a simulator's file has only its control points, the spline through them."""
    lists = {name: test[name] for name in _ROADS if isinstance(test.get(name), list)}
    if not lists:
        raise ValueError("there is no list of road_points")
    road = points.road_of(densest := max(lists.values(), key=len))
    is_the_road = (
        "hasfailed" in test or "metadata" in test or test.keys() == {"testid", "roadpoints"}
    )
    is_the_road |= (
        any(lists.get(name) for name in _ROADS[:-1]) or not densest or isinstance(densest[0], dict)
    )
    return road if is_the_road else points.splined(road)
