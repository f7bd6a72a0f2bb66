import numpy as np
import pytest

from roadrank.results.result import Result
from roadrank.results.testset import TestSet
from roadrank.roads.families import shapes_of
from roadrank.roads.splits import clear_of_other_folds, folds, split, split_without_families


def bent(turns_degrees, length_m=180.0):
    """A road of equal stretches, each of which turns steadily by so much."""
    turns = np.radians(turns_degrees).repeat(10) / 10
    return np.append(0, np.exp(1j * turns.cumsum()).cumsum()) * length_m / len(turns)


def results_on(roads, campaigns=None):
    campaigns = campaigns or [""] * len(roads)
    pairs = enumerate(zip(roads, campaigns, strict=True))
    return TestSet.of([Result(str(n), road, n % 2, campaign=name) for n, (road, name) in pairs])


def unrelated_roads(count, seed=0):
    """All of one length, as a search's roads are, which makes their signatures dense."""
    return [bent(turns) for turns in np.random.default_rng(seed).uniform(-45, 45, (count, 9))]


def chain_of_mutants(count):
    steps = np.random.default_rng(0).normal(0, 1.2, (count, 9))
    return [bent(turns) for turns in steps.cumsum(axis=0)]


def near_twins(tests):
    """[rows, rows], by comparing every pair."""
    shapes = shapes_of(tests.roads)
    return np.abs(shapes[:, None] - shapes).max(axis=2) < 1


def test_stretched_moved_and_rotated_copies_share_family_split_and_fold():
    roads = unrelated_roads(300)
    changes = (1, 1.003 * np.exp(3j), 1.006 * np.exp(-1j))
    tests = results_on([road * change + 500 for change in changes for road in roads])
    splits = split(tests)
    assert len(set(tests.family)) > 290
    for values in (tests.family, splits.train, splits.test, folds(tests, 5, 0)):
        assert (values.reshape(3, -1) == values[:300]).all()


def test_large_families_reach_the_test_split_as_often_as_single_roads():
    roads = unrelated_roads(300)
    tests = results_on([road * scale for scale in np.linspace(1, 1.035, 10) for road in roads])
    assert split(tests).test.mean() == pytest.approx(0.2, abs=0.06)


def test_a_dense_set_stays_apart_and_a_road_without_relatives_keeps_its_split():
    tests = results_on(unrelated_roads(3000))
    alone = ~tests.families.has_relative
    assert alone.mean() > 0.97
    for now, before in zip(
        vars(split(tests)).values(), vars(split_without_families(tests)).values(), strict=True
    ):
        assert (now == before)[alone].all()


def test_nothing_depends_on_the_order_of_the_rows():
    tests = results_on(chain_of_mutants(300) + unrelated_roads(100) * 2)
    order = np.random.default_rng(0).permutation(len(tests))
    shuffled = tests.take(order)
    assert (shuffled.family == tests.family[order]).all()
    assert (split(shuffled).test == split(tests).test[order]).all()
    assert (folds(shuffled, 5, 0) == folds(tests, 5, 0)[order]).all()


def test_one_more_mutant_seldom_moves_a_family():
    roads = unrelated_roads(200)
    grown = results_on([road * scale for scale in np.linspace(1, 1.03, 6) for road in roads])
    before = split(grown.take(np.arange(1000)))
    assert (split(grown).test[:1000] == before.test).mean() > 0.9


def test_a_long_chain_is_cut_and_no_scored_road_has_a_near_twin_in_training():
    tests = results_on(chain_of_mutants(900))
    tests = tests.take(np.unique(tests.road_number, return_index=True)[1])  # one run of each road
    twins = near_twins(tests)
    splits = split(tests)
    assert np.bincount(tests.family).max() < 0.25 * len(tests)  # one family if it were uncut
    assert splits.test.any() and not (splits.development | splits.test).all()
    assert not twins[splits.validation][:, splits.train].any()
    assert not twins[splits.test][:, splits.development].any()

    fold = folds(tests, 5, 0)
    in_another_fold = (twins & (fold[:, None] != fold)).any(axis=1)
    assert 0 < in_another_fold.mean() < 1
    assert (clear_of_other_folds(tests, fold) == ~in_another_fold).all()


def test_a_near_twin_in_another_campaign_is_not_tested():
    roads = unrelated_roads(200)
    campaigns = [f"run {n % 37}" for n in range(400)]
    tests = results_on(roads + [road * 1.005 for road in roads], campaigns)
    splits = split(tests, "campaign")
    assert (splits.train == split_without_families(tests, "campaign").train).all()
    assert splits.test.any()
    assert not near_twins(tests)[splits.test][:, splits.development].any()


def test_thousands_of_mutants_of_one_road_are_one_family():
    turns = 20 + np.random.default_rng(0).normal(0, 0.7, (3000, 9))
    tests = results_on([bent(each) for each in turns] + unrelated_roads(5))
    assert np.bincount(tests.family).max() == 3000
    assert len(set(tests.family)) == 6


def test_near_twins_of_a_models_training_roads_are_found_from_their_signatures():
    trained_on = unrelated_roads(100)
    signatures = results_on(trained_on).signatures
    new_roads = unrelated_roads(100, seed=1)

    stretched = results_on([road * 1.006 for road in trained_on] + new_roads)
    near = stretched.families.near_signatures(signatures)
    assert near[:100].all() and near[100:].mean() < 0.05

    # Beside the training roads themselves, the whole radius applies.
    beside = results_on(trained_on + [road * 1.03 for road in trained_on] + new_roads)
    near = beside.families.near_signatures(signatures)
    assert near[:200].all() and not near[200:].any()


def test_each_unusable_road_is_a_family_of_its_own():
    road = bent([10, -20])
    tests = results_on([road, road[:1], road * np.nan, road * 1.01])
    assert len(set(tests.family)) == 3
    assert not tests.families.near_signatures(np.zeros((0, 6))).any()
    assert not len(TestSet.of([]).family)
