import numpy as np
import pytest
from helpers import wavy
from hypothesis import example, given
from hypothesis import strategies as st

from roadrank.features.base import pack
from roadrank.features.curvature import Curvature
from roadrank.features.published import Differences, OwnSegments, Segments, TenChannels
from roadrank.roads.geometry import Roads, trace

SETS = [
    Curvature(),
    Curvature(smooth=True),
    Segments(),
    Differences(),
    TenChannels(),
    OwnSegments(),
]
roads = st.builds(wavy, st.floats(10, 400), st.floats(12, 60), st.floats(0.3, 3))


def values(road, features=SETS[0]):
    return features(trace(Roads.of([road]))).values


def assert_alike(first, second, tolerance):
    shared = min(first.shape[1], second.shape[1])  # a last step of no weight may come or go
    assert abs(first.shape[1] - second.shape[1]) <= 1
    np.testing.assert_allclose(first[:, :shared], second[:, :shared], atol=tolerance)


@given(roads, st.floats(0, 7), st.complex_numbers(max_magnitude=1e6))
def test_moving_and_rotating_change_nothing(road, angle, shift):
    assert_alike(values(road), values(road * np.exp(1j * angle) + shift), 2e-3)


@given(roads)
def test_repeated_and_added_points_change_nothing(road):
    denser = np.insert(road, np.arange(1, len(road)), (road[1:] + road[:-1]) / 2)
    assert_alike(values(road), values(denser.repeat(2)), 2e-3)


def test_the_spacing_of_points_hardly_matters():
    assert_alike(values(wavy(spacing_m=0.25)), values(wavy(spacing_m=2)), 0.05)


@pytest.mark.parametrize("side", [1, -1])
def test_a_circle_has_its_curvature_and_left_is_positive(side):
    circle = 40 * np.exp(1j * side * np.arange(0, 3, 0.005))
    assert np.arctanh(values(circle)[1, 1:-1] / 3) / 8 == pytest.approx(side / 40, rel=0.01)
    assert values(circle, Segments())[3, 1:] == pytest.approx(side / 40, rel=0.05)


@pytest.mark.parametrize("features", SETS, ids=lambda features: type(features).__name__)
@given(st.lists(roads, min_size=1, max_size=4))
def test_a_road_gets_the_same_values_in_any_company(features, some):
    company = [
        np.array([0, 2.0 + 0j]),
        np.array([0, 50, 0, 0j]),
        *some,
        wavy(spacing_m=15),
        np.array([0, 9e4 + 0j]),
    ]
    steps = features(trace(Roads.of(company)))
    row, places = pack(steps, 3)
    assert steps.values.shape[0] == features.channels and np.isfinite(steps.values).all()
    for road, road_places, count in zip(some, places[2:], steps.counts[2:], strict=False):
        assert_alike(row[:, road_places[:count]], values(road, features), 2e-3)
        assert (
            not row[:, road_places[count:]].any()
            and not row[:, road_places[0] - 3 : road_places[0]].any()
        )


SMOOTH = Curvature(smooth=True)
CURVATURE = SMOOTH.corners.channel


@given(roads)
def test_smoothing_leaves_a_dense_road_as_it_is(road):
    assert_alike(values(road), values(road, SMOOTH), 1e-6)


@given(st.floats(60, 400), st.floats(20, 60), st.floats(5, 15), st.floats(0, 7))
@example(61, 20, 14, 0)
def test_sparse_points_give_the_curvature_of_their_smooth_road_away_from_its_ends(
    length_m, wave_m, spacing_m, angle
):
    """A natural spline is straight at its ends. That error fades by 2 - sqrt(3) with each side."""
    sparse = wavy(length_m, wave_m, spacing_m) * np.exp(1j * angle)
    true = values(wavy(length_m, wave_m))[CURVATURE]
    estimated = values(sparse, SMOOTH)[CURVATURE]
    steps = min(len(true), len(estimated)) - 1  # the last step's weight depends on the length
    along_m = (np.arange(steps) + 0.5) * SMOOTH.step_m
    side_m = length_m / (len(sparse) - 1)
    sides_from_an_end = np.minimum(along_m, length_m - along_m) / side_m
    end_error = np.abs(true).max() * (2 - np.sqrt(3)) ** sides_from_an_end
    np.testing.assert_array_less(np.abs(estimated[:steps] - true[:steps]), 0.08 + end_error)


def test_points_added_to_a_sparse_road_change_nothing():
    sparse = wavy(200, spacing_m=20)
    denser = np.insert(sparse, np.arange(1, len(sparse)), (sparse[1:] + sparse[:-1]) / 2)
    assert_alike(values(sparse, SMOOTH), values(denser.repeat(2), SMOOTH), 2e-3)
