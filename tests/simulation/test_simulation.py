import numpy as np
import pytest
from helpers import wavy

from roadrank.roads.geometry import Roads, lengths_m
from roadrank.simulation.course import Course
from roadrank.simulation.cruising import Cruiser, cruise
from roadrank.simulation.drivers import REFERENCE, having
from roadrank.simulation.driving import drive
from roadrank.simulation.generators import generate
from roadrank.simulation.results import simulate
from roadrank.simulation.set_ups import run_cruisers, run_planners
from roadrank.simulation.targets import generated_roads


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


def test_a_lane_keeper_holds_its_speed_and_fails_by_its_delay_or_its_grip():
    course = Course.of(Roads.of([np.arange(200.0) + 0j, wavy(200, 15)]))
    driver = Cruiser(15, 1, 0.2, 2, 0.8, delay_s=0.05, lag_s=0.1, grip_m_s2=30)
    runs = cruise(course, driver)
    assert not runs.failed.any()
    assert runs.speed_m_s[:, 20:90] == pytest.approx(15)
    assert cruise(course, driver._replace(delay_s=0.7)).failed.tolist() == [False, True]
    assert cruise(course, driver._replace(grip_m_s2=5)).failed.tolist() == [False, True]


@pytest.mark.parametrize("run", [run_planners, run_cruisers])
def test_stand_ins_fail_more_often_when_fast_or_under_a_tight_tolerance(run):
    course = Course.of(generated_roads(200))

    def failures(*set_up):
        beyond_m = run(course, np.tile(set_up, (200, 1)), np.random.default_rng(0))
        return (beyond_m > 0).any(1).sum()

    assert failures(1.5, 30, 0.5) < failures(1.5, 120, 0.5) < failures(1.5, 120, 0.2)
