import numpy as np
import pytest
from helpers import wavy

from roadrank.roads.geometry import Roads, lengths_m
from roadrank.simulation.drivers import REFERENCE, having
from roadrank.simulation.driving import drive
from roadrank.simulation.generators import generate
from roadrank.simulation.results import simulate


@pytest.mark.slow
def test_results_are_marked_seeded_and_mixed(simulated):
    assert simulated.origin == "simulated" and set(simulated.campaign) == {
        "simulated-ambiegen",
        "simulated-frenetic",
    }
    assert 0.25 < simulated.failed.mean() < 0.6 and (simulated.duration_s > 3).all()
    assert (
        simulate(20, seed=7).fingerprint
        == simulated.take(np.arange(20)).fingerprint
        != simulate(20).fingerprint
    )


def test_a_hairpin_after_a_straight_fails_there_unless_the_driver_is_slow():
    straight = np.arange(200.0) + 0j
    hairpin = np.append(
        straight, 200 + 14j + 14 * np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 45))
    )
    roads = Roads.of([np.arange(300.0) + 0j, np.append(hairpin, hairpin[-1] - np.arange(1, 60))])
    fast, slow = (
        drive(roads, REFERENCE),
        drive(roads, having(top_speed_m_s=7, look_ahead_m=3, line_m=0)),
    )
    assert fast.failed.tolist() == [False, True] and not slow.failed.any()
    assert 195 < 2 * (fast.beyond_m[1] > 0).argmax() < 260
    assert slow.duration_s[0] > 295 / 7 > fast.duration_s[0]


@pytest.mark.parametrize(
    ("generator", "shortest_m", "longest_m"), [("long", 350, 650), ("town", 100, 300)]
)
def test_generators_make_their_kind_of_road(generator, shortest_m, longest_m):
    rng = np.random.default_rng(0)
    assert (
        shortest_m
        < np.median(lengths_m(Roads.of([generate(generator, rng) for _ in range(40)])))
        < longest_m
    )


def test_a_run_does_not_depend_on_the_others():
    road = wavy(150, 15)
    alone, together = (
        drive(Roads.of([road]), REFERENCE),
        drive(Roads.of([wavy(300), road, wavy(40)]), REFERENCE),
    )
    np.testing.assert_allclose(
        together.offset_m[1, : alone.offset_m.shape[1]], alone.offset_m[0], atol=0.01
    )
