"""JSON: the competition's, SDC-Scissor's, CPS tests and logs, DeepJanus's, and lists of points.

They differ only in where a test keeps each fact. A file holds one test, an array of tests, or one
test to a line. Keys are looked up by their plain names, so `roadpoints` stands for `road_points`.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from roadrank.arrays import Points
from roadrank.results.readers import fields, names, points, values, whole_file
from roadrank.results.readers.fields import Facts
from roadrank.results.readers.states import stops_short, with_driving
from roadrank.results.result import NO_RESULT, Result

JsonObject = dict[str, Any]  # with plain names as its keys, and the unit after a number

_SEPARATORS = re.compile(r"[\s,]*")
_INTERPOLATED_KEYS = ("interpolatedpoints", "interpolatedroadpoints", "samplenodes")
_ROAD_KEYS = (*_INTERPOLATED_KEYS, "roadpoints")
_KEYS_OF_A_TEST = {*_ROAD_KEYS, "testoutcome", "hasfailed", "isvalid", "metadata", "m1"}
# Only SDC-Scissor and the CPS competition write these, and their `road_points` are control points.
_KEYS_BESIDE_CONTROL_POINTS = {
    *_INTERPOLATED_KEYS,
    "isvalid",
    "validationmessage",
    "executiondata",
    "simulationdata",
    "predictedtestoutcome",
}
_KEYS_OF_A_POINT = {"x", "y", "z", "width", "sequencenumber"}
# SDC-Scissor's ids can hold the set-up, as RF_1-5_OOB_0-5_SPEED_120.
_SET_UP_IN_ID = re.compile(
    r"RF_(?P<risk_factor>\d+(?:-\d+)?)"
    r"_OOB_(?P<oob_tolerance>\d+(?:-\d+)?)"
    r"_SPEED_(?P<max_speed_kmh>\d+)"
)


class _Entry(NamedTuple):
    """A value at the top of the file, or in an array at the top."""

    value: Any
    position: int  # of its first character
    is_whole_file: bool


def read(path: PurePath, data: bytes) -> list[Result]:
    text = data.decode("utf-8-sig")
    try:
        return whole_file.completed(path, _read_text(path, text))
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})"
        ) from error


def written_run(data: bytes) -> tuple[Result, bool]:
    """What a runner wrote into a test's file, and whether that includes a verdict.

    ERROR and an invalid test are verdicts too. The road is empty unless the file still has one.
    """
    try:
        first, *_ = _entries(data.decode("utf-8-sig"))
        test = _as_object(first.value)
        facts = _facts_of(test)
        road = np.zeros(0, complex)
        with suppress(ValueError):
            road = _road_of(test)
        run = with_driving(fields.result_of(facts, road, ""), test)
        # The time and the set-up are those of `execute`, so the runner's need not be readable.
        margins = {name: facts[name] for name in whole_file.MARGINS if name in facts}
        (run,) = whole_file.completed(PurePath("the runner's file"), [(run, margins)])
    except ValueError as error:
        raise ValueError(f"the runner left a test file that cannot be read: {error}") from error
    reports_error = values.plain(str(facts.get("outcome"))) == "error"
    return run, run.outcome != NO_RESULT or not run.valid or reports_error


def _read_text(path: PurePath, text: str) -> Iterator[tuple[Result, Facts]]:
    for number, entry in enumerate(_entries(text), 1):
        if number == 1 and _is_a_point(entry.value):
            road = points.road_of(json.loads(text))
            yield Result(path.stem, road, campaign=path.parent.name), {}
            return
        if number == 1 and not _is_a_test(entry.value):
            raise values.NotTests("it holds no test: a test is a JSON object with road_points")
        default_id = path.stem if entry.is_whole_file else f"{path.name}#{number}"
        default_campaign = path.parent.name if entry.is_whole_file else ""
        try:
            for test in _tests_in(_as_object(entry.value), default_id):
                facts = _facts_of(test)
                run = fields.result_of(facts, _road_of(test), default_id, default_campaign)
                yield with_driving(run, test), facts
        except (ValueError, OverflowError) as error:
            line = text.count("\n", 0, entry.position) + 1
            raise ValueError(f"test {number} (line {line}): {error}") from error


def _entries(text: str) -> Iterator[_Entry]:
    """Parses one entry at a time, since a whole file's points would take much memory as objects."""
    decoder = json.JSONDecoder()
    start = _skip_separators(text, 0)
    if start == len(text):
        raise ValueError("it is empty")
    position = start
    in_array = False
    while position < len(text):
        next_bracket = "]" if in_array else "["
        if text[position] == next_bracket:
            in_array = not in_array
            position = _skip_separators(text, position + 1)
            continue
        value, end = decoder.raw_decode(text, position)
        next_position = _skip_separators(text, end)
        yield _Entry(value, position, position == start and next_position == len(text))
        position = next_position
    if in_array:
        raise json.JSONDecodeError("the array of tests is cut short", text, position)


def _skip_separators(text: str, position: int) -> int:
    separators = _SEPARATORS.match(text, position)
    assert separators is not None  # the pattern matches an empty text too
    return separators.end()


def _as_object(value: Any) -> JsonObject:
    if not isinstance(value, dict):
        raise ValueError(f"expected a JSON object, not {str(value)[:40]!r}")
    plain_object = {}
    for key, field in value.items():
        name, unit = names.name_and_unit(key)
        plain_object[name] = names.with_unit(field, unit) if unit else field
    return plain_object


def _is_a_point(value: Any) -> bool:
    if isinstance(value, dict):
        return {"x", "y"} <= _as_object(value).keys() <= _KEYS_OF_A_POINT
    if isinstance(value, list):  # x and y, then perhaps the height and the road's width
        return 2 <= len(value) <= 4 and all(isinstance(part, int | float) for part in value)
    return False


def _is_a_test(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    test = _as_object(value)
    # Reports about tests have ids too, so an id marks a test only where there is nothing else.
    return bool(test.keys() & _KEYS_OF_A_TEST) or _is_a_log(test) or test.keys() == {"testid"}


def _is_a_log(entry: JsonObject) -> bool:
    return isinstance(entry.get("road"), dict) and isinstance(entry.get("records"), list)


def _tests_in(entry: JsonObject, default_id: str) -> list[JsonObject]:
    if "m1" in entry:  # DeepJanus's pair of roads, on either side of the boundary of failure
        members = [name for name in ("m1", "m2") if name in entry]
        return [_as_object(entry[name]) | {"id": f"{default_id}/{name}"} for name in members]
    if _is_a_log(entry):
        return [_test_of_log(entry)]
    return [entry]


def _test_of_log(log: JsonObject) -> JsonObject:
    info = _as_object(log.get("info") or {})
    nodes = _as_object(log["road"]).get("nodes")
    return {
        "id": info.get("id"),
        "timestamp": info.get("starttime"),
        "interpolatedpoints": nodes,
        "hasfailed": _has_log_failed(log["records"], nodes, info),
        "executiondata": log["records"],
    }


def _has_log_failed(states: list[Any], nodes: Any, info: JsonObject) -> bool | None:
    """None for a run that neither left its lane nor finished.

    A log's `success` only says that the simulator did not crash, so it is true for a failure too.
    """
    if any(values.flag(_as_object(state).get("isoob"), "is_oob") for state in states):
        return True
    crashed = values.flag(info.get("success"), "success") is False
    stalled = isinstance(nodes, list) and stops_short(points.road_of(nodes), states)
    return None if crashed or stalled or not states else False


def _facts_of(test: JsonObject) -> Facts:
    meta_data = _as_object(test.get("metadata") or {})
    test_info = _as_object(meta_data.get("testinfo") or {})
    run_config = _as_object(meta_data.get("runconfig") or {})
    facts = fields.facts_in(test | meta_data | test_info)
    if run_config:
        facts |= fields.set_up_facts_in(run_config)

    test_id = test.get("id")
    if isinstance(test_id, dict):  # MongoDB's export: "_id": {"$oid": ...}
        test_id = _as_object(test_id).get("oid")
    if test_id not in (None, ""):
        facts["id"] = test_id

    states = test.get("executiondata")
    if isinstance(states, list) and states:
        facts.setdefault("test_duration", _timer_of(states[-1]))

    margin_m = test.get("distancetoboundary")
    if isinstance(margin_m, int | float) and "outcome" not in facts:
        facts.setdefault("has_failed", margin_m < 0)

    set_up = _SET_UP_IN_ID.search(str(facts.get("id")))
    if set_up:
        for name, number in set_up.groupdict().items():
            facts.setdefault(name, number.replace("-", "."))
    return facts


def _timer_of(state: Any) -> object:
    """The seconds since the run began, with which a state that is a list starts."""
    if isinstance(state, list) and state:
        return state[0]
    return _as_object(state).get("timer")


def _road_of(test: JsonObject) -> Points:
    """The densest list of points, or the spline through it if it holds only control points."""
    point_lists = [test[key] for key in _ROAD_KEYS if isinstance(test.get(key), list)]
    if not point_lists:
        raise ValueError("there is no list of road_points")
    densest = max(point_lists, key=len)
    road = points.road_of(densest)
    return points.splined(road) if _has_only_control_points(test, densest) else road


def _has_only_control_points(test: JsonObject, densest: list[Any]) -> bool:
    """True for a file of SDC-Scissor or the CPS competition that lacks its interpolated points.

    In the competition's format, and in that with `has_failed`, `road_points` is the road itself.
    """
    if "hasfailed" in test or "metadata" in test:
        return False
    if _KEYS_BESIDE_CONTROL_POINTS.isdisjoint(test):
        return False
    if any(isinstance(test.get(key), list) and test[key] for key in _INTERPOLATED_KEYS):
        return False
    return bool(densest) and not isinstance(densest[0], dict)
