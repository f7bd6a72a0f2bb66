import numpy as np
import pytest

from roadrank.errors import UserError
from roadrank.roads.splits import groups
from roadrank.training.data import Dataset
from roadrank.training.recipe import recipe_for
from roadrank.tuning.scoring import Scoring

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def dataset(results):
    return Dataset(results, "geometry")


def test_few_results_are_cross_validated_outside_the_test_split_and_no_family_is_divided(dataset):
    scoring = Scoring.of(recipe_for([]), dataset)
    assert scoring.count == 3
    assert ((scoring.fold >= 0) == dataset.splits.development).all()
    assert (scoring.usable == dataset.splits.development).all()
    family = groups(dataset.results, "geometry")
    assert len(set(zip(family, scoring.fold, strict=True))) == len(set(family))


@pytest.mark.parametrize("override", ["gate.ample_roads_of_each_outcome=20", "sweep.folds=0"])
def test_an_ample_validation_split_is_used_as_it_is(dataset, override):
    scoring = Scoring.of(recipe_for([override]), dataset)
    assert not scoring.cross_validates
    assert ((scoring.fold == 0) == dataset.splits.validation).all()


def test_the_scores_of_two_folds_are_not_ranked_against_each_other(dataset):
    scoring = Scoring.of(recipe_for([]), dataset)
    perfect_in_each_fold = dataset.results.failed + 10.0 * scoring.fold
    assert scoring.score(dataset, perfect_in_each_fold).value == pytest.approx(1)


def test_results_that_can_score_no_trial_are_refused(results):
    failures = Dataset(results.take(np.flatnonzero(results.failed)), "geometry")
    with pytest.raises(UserError, match="no trial can be scored by 3-fold cross-validation"):
        Scoring.of(recipe_for([]), failures)
