"""OpenDRIVE (.xodr): a test for each road, along its reference line."""

import math
from collections.abc import Iterator
from pathlib import PurePath
from xml.parsers import expat

import numpy as np

from roadrank.arrays import Floats, Points
from roadrank.roads.geometry import MAX_LENGTH_M
from roadrank.roads.readers import values
from roadrank.roads.testset import NO_RESULT, Record

_SHAPES = {"line", "arc", "spiral", "poly3", "paramPoly3"}
_SPACING_M = 0.5
_FINE = 8  # integration steps for each point

Attributes = dict[str, str]
Piece = tuple[Attributes, str, Attributes]  # a geometry, the name of its shape, and the shape


def read(path: PurePath, data: bytes) -> Iterator[Record]:
    header, roads = _parse(data)
    info, set_up = header.get("sdc_test_info", {}), header.get("run_config", {})
    test_id = info.get("test_id") or path.stem
    for road_id, pieces in roads:
        try:
            if info:  # SensoDat's: the organisers take each geometry's x and y as the road
                road = np.array([complex(float(start["x"]), float(start["y"])) for start, _, _ in pieces], complex)
            else:
                road = _followed(pieces)
        except KeyError as error:
            raise ValueError(f"road {road_id}: a geometry lacks {error}") from error
        except ValueError as error:
            raise ValueError(f"road {road_id}: {error}") from error
        valid = values.is_valid(info.get("is_valid"), info.get("test_outcome"))
        yield Record(
            id=test_id if len(roads) == 1 else f"{test_id}/{road_id}",
            road=road,
            outcome=values.outcome(info.get("test_outcome")) if valid else NO_RESULT,
            duration_s=values.amount(info.get("test_duration"), "test_duration"),
            campaign=test_id.rpartition("/")[0].removesuffix("/odr") or path.parent.name,
            risk_factor=values.amount(set_up.get("rf"), "rf"),
            max_speed_kmh=values.amount(set_up.get("max_speed"), "max_speed"),
            oob_tolerance=values.amount(set_up.get("oob"), "oob"),
            valid=valid,
        )


def _parse(data: bytes) -> tuple[dict[str, Attributes], list[tuple[str, list[Piece]]]]:
    header: dict[str, Attributes] = {}
    roads: list[tuple[str, list[Piece]]] = []
    shapeless = False  # <line> also stands inside road marks, where it is no shape

    def start(name: str, attributes: Attributes) -> None:
        nonlocal shapeless
        if name == "geometry" and roads:
            roads[-1][1].append((attributes, "", {}))
            shapeless = True
        elif shapeless and name in _SHAPES:
            roads[-1][1][-1], shapeless = (roads[-1][1][-1][0], name, attributes), False
        elif name == "road" and "elementId" not in attributes:
            roads.append((attributes.get("id", str(len(roads))), []))
        elif name in ("sdc_test_info", "run_config"):
            header[name] = attributes
        elif name == "lanes":
            shapeless = False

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


def _followed(pieces: list[Piece]) -> Points:
    lengths_m = [float(start["length"]) for start, _, _ in pieces]
    if not pieces or not (min(lengths_m) >= 0 and sum(lengths_m) <= MAX_LENGTH_M):
        return np.zeros(0, complex)  # unusable, and not worth the memory
    parts = []
    for (start, name, shape), length_m in zip(pieces, lengths_m, strict=True):
        along_m = np.linspace(0, length_m, _FINE * max(math.ceil(length_m / _SPACING_M), 1) + 1)
        local = _shape(name, shape, along_m)[::_FINE]
        parts.append(complex(float(start["x"]), float(start["y"])) + local * np.exp(1j * float(start["hdg"])))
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
        return np.interp(along_m, np.append(0, np.abs(np.diff(curve)).cumsum()), curve).astype(complex)
    if not name:
        raise ValueError(f"a geometry has none of {', '.join(sorted(_SHAPES))}")
    first = last = float(shape["curvature"]) if name == "arc" else 0.0
    if name == "spiral":
        first, last = float(shape["curvStart"]), float(shape["curvEnd"])
    middle_m = (along_m[1:] + along_m[:-1]) / 2
    heading = first * middle_m + (last - first) * middle_m**2 / (2 * length_m)
    return np.append(0, (np.exp(1j * heading) * np.diff(along_m)).cumsum())
