from dataclasses import replace

import numpy as np
import pytest
from helpers import wavy

from roadrank.results.result import Result
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import Roads, lengths_m
from roadrank.roads.identity import RoadIndex, road_numbers, signatures_of
from roadrank.roads.splits import folds, split

RESAVED = {
    "float32": lambda points: points.astype(np.complex64),
    "centimetres": lambda points: points.round(2),
    "moved and rotated": lambda points: points * np.exp(2j) + 5e5,
}


def with_points(tests, change):
    return tests.with_roads(Roads(change(tests.roads.points).astype(complex), tests.roads.offsets))


@pytest.mark.parametrize("change", RESAVED.values(), ids=RESAVED)
def test_a_resaved_road_is_recognised_and_nearly_always_keeps_its_split(results, change):
    resaved = with_points(results, change)
    assert RoadIndex(results.signatures).contains(resaved.signatures).all()
    assert (split(resaved).test == split(results).test).mean() > 0.99


def test_other_roads_mirror_images_and_reversals_are_not_recognised(results):
    first, rest = results.take(np.arange(700)), results.take(np.arange(700, 1500))
    index = RoadIndex(first.signatures)
    assert not index.contains(rest.signatures).any()
    first = first.take(
        first.signatures[:, 3] > first.signatures[:, 0] + 1
    )  # a straight road is its own mirror image
    assert not index.contains(with_points(first, np.conj).signatures).any()
    reversals = signatures_of(Roads.of([record.road[::-1] for record in first.records()]))
    assert index.contains(reversals).mean() < 0.005  # an even S is its own reversal


def test_the_index_agrees_with_comparing_every_pair():
    rng = np.random.default_rng(0)
    known, asked = rng.uniform(50, 51, (2, 400, 6)).astype(np.float32)
    expected = (np.abs(asked[:, None] - known) <= 0.15).all(2).any(1)
    assert 0 < expected.mean() < 1
    assert (RoadIndex(known).contains(asked) == expected).all()


def test_splits_hold_as_the_data_grows(results):
    early, late = split(results.take(np.arange(500))), split(results)
    held = (early.train == late.train[:500]) & (early.test == late.test[:500])
    assert held[~results.families.has_relative[:500]].all() and held.mean() > 0.95
    assert late.train.mean() == pytest.approx(0.65, abs=0.04) and late.test.mean() == pytest.approx(
        0.2, abs=0.04
    )


def test_reruns_stay_together_even_across_the_edge_of_a_cell():
    edges_m = (np.geomspace(30, 3000, 50).round() - 0.382) * 2  # too far apart to be near-twins
    records = [
        Result("", np.array([0, edge_m + shift_m], complex), 0)
        for edge_m in edges_m
        for shift_m in (-0.01, 0.01)
    ]
    tests = TestSet.of(records)
    for values in (
        split(tests).test,
        split(tests).train,
        folds(tests, 5, 0),
        road_numbers(tests.signatures),
    ):
        assert (values[::2] == values[1::2]).all()
        assert len(set(values)) > 1


def test_a_campaign_stays_in_one_split(results):
    tests = replace(
        results, campaign=np.array([f"run{n % 30}" for n in range(len(results))], object)
    )
    splits = split(tests, "campaign")
    assert splits.test.any() and not set(tests.campaign[splits.test]) & set(
        tests.campaign[splits.development]
    )


def test_unusable_roads_leave_their_neighbours_alone():
    good = wavy(120)
    odd = [
        good[:0],
        good[:1],
        good * 0,
        np.append(good, np.nan),
        np.append(good, np.inf),
        np.append(good, 1e30),
    ]
    lengths = lengths_m(Roads.of([road for bad in odd for road in (bad, good)] + [good[:0]]))
    assert np.isnan(lengths[::2]).all()
    assert lengths[1::2] == pytest.approx(120, abs=0.01)


def test_noisy_copies_of_a_road_make_few_entries():
    rng = np.random.default_rng(0)
    signatures = signatures_of(
        Roads.of([wavy() + rng.normal(0, 0.03, (151, 2)) @ [1, 1j] for _ in range(3000)])
    )
    index = RoadIndex(signatures)
    assert (
        len(index) < 300
        and index.contains(signatures).all()
        and len(set(road_numbers(signatures))) == 1
    )
