"""OpenDRIVE (.xodr): a test for each road, along its reference line in the direction of its traffic."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from pathlib import PurePath
from xml.parsers import expat

import numpy as np

from roadrank.arrays import Floats, Points
from roadrank.results.readers import fields, values
from roadrank.results.testset import Result
from roadrank.roads.geometry import MAX_LENGTH_M

_SHAPES = {"line", "arc", "spiral", "poly3", "paramPoly3"}
_DRIVEN = {"driving", "bidirectional", "entry", "exit", "onRamp", "offRamp", "connectingRamp"}
_SPACING_M = 0.5
_FINE = 8  # integration steps for each point

Attributes = dict[str, str]


@dataclass
class _Road:
    id: str
    left_hand: bool
    geometries: list[Attributes] = field(default_factory=list)
    shapes: dict[int, tuple[str, Attributes]] = field(
        default_factory=dict
    )  # by geometry, counting from 1
    directions: set[bool] = field(
        default_factory=set
    )  # for its driving lanes, whether they follow the reference line


def read(path: PurePath, data: bytes) -> Iterator[Result]:
    header, roads = _parse(data)
    facts = fields.facts_in({values.plain(name): value for name, value in header.items()})
    test_id = str(facts.pop("id", path.stem))
    campaign = test_id.rpartition("/")[0].removesuffix("/odr") or path.parent.name
    for road in roads:
        try:
            if (
                "test_id" in header or "test_outcome" in header
            ):  # SensoDat's: the organisers take each geometry's start
                x_and_y = chain.from_iterable(map(itemgetter("x", "y"), road.geometries))
                points = np.fromiter(map(float, x_and_y), float).view(complex)
            else:
                points = _followed(road)[:: -1 if road.directions == {False} else 1]
        except KeyError as error:
            raise ValueError(f"road {road.id}: a geometry lacks {error}") from error
        except ValueError as error:
            raise ValueError(f"road {road.id}: {error}") from error
        # A car that keeps left meets the mirror image of what one that keeps right does.
        points = points.conj() if road.left_hand else points
        yield fields.record(
            facts, points, test_id if len(roads) == 1 else f"{test_id}/{road.id}", campaign
        )


def _parse(data: bytes) -> tuple[Attributes, list[_Road]]:
    header: Attributes = {}
    roads: list[_Road] = []
    road: _Road | None = None  # a junction has a planView too
    shapeless = False  # <line> also stands inside road marks, where it is no shape

    def start(name: str, attributes: Attributes) -> None:
        nonlocal shapeless, road
        if name == "geometry" and road:
            road.geometries.append(attributes)
            shapeless = True
        elif shapeless and name in _SHAPES and road:
            road.shapes[len(road.geometries)], shapeless = (name, attributes), False
        elif name == "road" and "elementId" not in attributes:
            road = _Road(
                attributes.get("id", str(len(roads))), attributes.get("rule", "").upper() == "LHT"
            )
            roads.append(road)
        elif (
            name == "lane"
            and road
            and attributes.get("type") in _DRIVEN
            and attributes.get("id") != "0"
        ):
            along = attributes.get("id", "").startswith("-") ^ road.left_hand
            both = attributes.get("direction") == "both" or attributes["type"] == "bidirectional"
            road.directions |= (
                {True, False} if both else {along ^ (attributes.get("direction") == "reversed")}
            )
        elif name in ("sdc_test_info", "run_config"):
            header.update(attributes)
        elif name in ("lanes", "junction"):
            shapeless, road = False, road if name == "lanes" else None

    def refuse_entity(*_: object) -> None:
        raise ValueError(
            f"line {parser.CurrentLineNumber}: XML entities are refused, since OpenDRIVE has no use for them"
        )

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EntityDeclHandler = start, refuse_entity
    try:
        parser.Parse(data.lstrip(), True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(f"not valid XML ({error})") from error
    if not roads:
        raise ValueError("it holds no <road>")
    return header, roads


def _followed(road: _Road) -> Points:
    lengths_m = [float(start["length"]) for start in road.geometries]
    if not lengths_m or not (min(lengths_m) >= 0 and sum(lengths_m) <= MAX_LENGTH_M):
        return np.zeros(0, complex)  # unusable, and not worth the memory
    parts = []
    for number, (start, length_m) in enumerate(zip(road.geometries, lengths_m, strict=True), 1):
        along_m = np.linspace(0, length_m, _FINE * max(math.ceil(length_m / _SPACING_M), 1) + 1)
        local = _shape(*road.shapes.get(number, ("", {})), along_m)[::_FINE]
        parts.append(
            complex(float(start["x"]), float(start["y"])) + local * np.exp(1j * float(start["hdg"]))
        )
    return np.concatenate([part[:-1] for part in parts] + [parts[-1][-1:]])


def _shape(name: str, shape: Attributes, along_m: Floats) -> Points:
    """In the piece's own frame, which starts at the origin and heads along x."""

    def cubic(axis: str, at: Floats) -> Floats:
        return np.polyval([float(shape[f"{term}{axis}"]) for term in "dcba"], at)

    length_m = max(along_m[-1], 1e-9)
    if name == "paramPoly3":
        at = along_m if shape.get("pRange") == "arcLength" else along_m / length_m
        return cubic("U", at) + 1j * cubic("V", at)
    if name == "poly3":
        curve = along_m + 1j * cubic("", along_m)
        return np.interp(along_m, np.append(0, np.abs(np.diff(curve)).cumsum()), curve).astype(
            complex
        )
    if not name:
        raise ValueError(f"a geometry has none of {', '.join(sorted(_SHAPES))}")
    first = last = float(shape["curvature"]) if name == "arc" else 0.0
    if name == "spiral":
        first, last = float(shape["curvStart"]), float(shape["curvEnd"])
    middle_m = (along_m[1:] + along_m[:-1]) / 2
    heading = first * middle_m + (last - first) * middle_m**2 / (2 * length_m)
    return np.append(0, (np.exp(1j * heading) * np.diff(along_m)).cumsum())
