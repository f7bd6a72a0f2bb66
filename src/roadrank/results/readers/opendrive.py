"""OpenDRIVE (.xodr): a test for each road, along its reference line as its traffic goes."""

from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from pathlib import PurePath
from xml.parsers import expat

import numpy as np

from roadrank.arrays import Points
from roadrank.results.readers import fields, whole_file
from roadrank.results.readers.reference_lines import SHAPES, Attributes, Shape, reference_line
from roadrank.results.result import Result

_DRIVING_LANES = {
    "driving",
    "bidirectional",
    "entry",
    "exit",
    "onRamp",
    "offRamp",
    "connectingRamp",
}


@dataclass
class _RoadElement:
    id: str
    left_hand_traffic: bool
    geometries: list[Attributes] = field(default_factory=list)
    shapes: dict[int, Shape] = field(default_factory=dict)  # by the index of their geometry
    has_forward_lane: bool = False  # forward is the direction of the reference line
    has_backward_lane: bool = False

    def add_lane(self, lane: Attributes) -> None:
        is_centre_line = lane.get("id") == "0"
        if is_centre_line or lane.get("type") not in _DRIVING_LANES:
            return
        is_on_right = lane.get("id", "").startswith("-")
        is_forward = is_on_right != self.left_hand_traffic
        if lane.get("direction") == "reversed":
            is_forward = not is_forward
        is_two_way = lane.get("direction") == "both" or lane["type"] == "bidirectional"
        self.has_forward_lane |= is_two_way or is_forward
        self.has_backward_lane |= is_two_way or not is_forward


def read(path: PurePath, data: bytes) -> list[Result]:
    header, roads = _parse(data)
    facts = fields.set_up_facts_in(header)
    file_id = str(facts.pop("id", path.stem))
    folder_in_id, _, _ = file_id.rpartition("/")  # SensoDat's ids are paths
    campaign = folder_in_id.removesuffix("/odr") or path.parent.name
    is_sensodat = "test_id" in header or "test_outcome" in header
    runs = []
    for road in roads:
        try:
            points = _points_of(road, is_sensodat)
        except KeyError as error:
            raise ValueError(f"road {road.id}: a geometry lacks {error}") from error
        except ValueError as error:
            raise ValueError(f"road {road.id}: {error}") from error
        test_id = file_id if len(roads) == 1 else f"{file_id}/{road.id}"
        runs.append((fields.result_of(facts, points, test_id, campaign), facts))
    return whole_file.completed(path, runs)


def _points_of(road: _RoadElement, is_sensodat: bool) -> Points:
    if is_sensodat:  # the competition takes the start of each geometry, and ignores its shape
        coordinates = chain.from_iterable(map(itemgetter("x", "y"), road.geometries))
        points = np.fromiter(map(float, coordinates), float).view(complex)
    else:
        points = reference_line(road.geometries, road.shapes)
        if road.has_backward_lane and not road.has_forward_lane:
            points = points[::-1]
    # A car that keeps left meets the mirror image of what a car that keeps right meets.
    return points.conj() if road.left_hand_traffic else points


def _parse(data: bytes) -> tuple[Attributes, list[_RoadElement]]:
    """SensoDat's facts from the header, and the roads.

    It handles start tags only, and builds no tree, since SensoDat has over 30,000 such files.
    """
    header: Attributes = {}
    roads: list[_RoadElement] = []
    road: _RoadElement | None = None  # the one that is being read
    expects_shape = False  # <line> also occurs in road marks, where it is no geometry's shape

    def start_element(name: str, attributes: Attributes) -> None:
        nonlocal road, expects_shape
        if name == "geometry" and road:
            road.geometries.append(attributes)
            expects_shape = True
        elif expects_shape and name in SHAPES and road:
            road.shapes[len(road.geometries) - 1] = (name, attributes)
            expects_shape = False
        elif name == "road" and "elementId" not in attributes:  # with one, it is only a link
            left_hand_traffic = attributes.get("rule", "").upper() == "LHT"
            road = _RoadElement(attributes.get("id", str(len(roads))), left_hand_traffic)
            roads.append(road)
        elif name == "lane" and road:
            road.add_lane(attributes)
        elif name in ("sdc_test_info", "run_config"):
            header.update(attributes)
        elif name == "lanes":
            expects_shape = False
        elif name == "junction":  # it can have geometries too, which belong to no road
            road = None
            expects_shape = False

    def refuse_entity(*_: object) -> None:
        raise ValueError(
            f"line {parser.CurrentLineNumber}: XML entities are refused, "
            "since OpenDRIVE has no use for them"
        )

    parser = expat.ParserCreate()
    parser.StartElementHandler = start_element
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(data.lstrip(), True)
    except (expat.ExpatError, LookupError) as error:  # the latter for an unknown encoding
        raise ValueError(f"not valid XML ({error})") from error
    if not roads:
        raise ValueError("it holds no <road>")
    return header, roads
