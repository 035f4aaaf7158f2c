"""Folds, and the rule that a fitted model must be vouched for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as ms
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from unbraid import OTExplainer
from unbraid.datasets import linear_blocks

STUDY = linear_blocks(200, 10, random_state=1)


@pytest.mark.parametrize("model", [LinearRegression().fit(STUDY.X, STUDY.y), STUDY.model])
def test_a_fitted_model_with_labels_needs_cv(model):
    with pytest.raises(ValueError, match=r"cv='prefit'.*cv=5"):
        OTExplainer(model)(STUDY.X, STUDY.y)


def test_each_row_is_scored_by_the_model_that_left_it_out():
    folds = list(ms.KFold(2).split(STUDY.X))
    result = OTExplainer(LinearRegression(), cv=folds)(STUDY.X, STUDY.y)
    for train, test in folds:
        model = LinearRegression().fit(STUDY.X[train], STUDY.y[train])
        assert_allclose(result.ueifs_X[test], OTExplainer(model, cv="prefit")(STUDY.X, STUDY.y).ueifs_X[test])


def test_repeating_the_same_folds_adds_no_precision():
    folds = list(ms.KFold(3).split(STUDY.X))
    once, thrice = (OTExplainer(LinearRegression(), cv=cv)(STUDY.X, STUDY.y) for cv in (folds, 3 * folds))
    for name in ("phi_X", "se_X", "mc_se"):
        assert_allclose(getattr(thrice, name), getattr(once, name))


@pytest.mark.parametrize(
    "cv",
    [ms.RepeatedKFold(n_splits=3, n_repeats=2), ms.ShuffleSplit(4, test_size=0.3), ms.TimeSeriesSplit(3)],
)
def test_any_splitter(cv):
    run = OTExplainer(LinearRegression(), cv=cv)
    result = run(STUDY.X, STUDY.y)
    assert len(result.ueifs_X) == len(result.rows)
    assert result.conf_int(multitest_method="holm").reject_null.tolist() == [True] * 5 + [False] * 5
    assert_array_equal(run(STUDY.X, STUDY.y).phi_X, result.phi_X)


def test_an_unseeded_estimator_is_seeded_and_left_unfitted():
    model = RandomForestRegressor(3)
    first, second = (OTExplainer(model, n_jobs=n_jobs)(STUDY.X, STUDY.y) for n_jobs in (1, 2))
    assert_array_equal(first.phi_X, second.phi_X)
    assert model.random_state is None
    assert not hasattr(model, "estimators_")


def test_weights_reach_the_fit_or_the_result_says_not():
    y, weights = np.where(np.arange(200) < 100, STUDY.y, -STUDY.y), np.arange(200) < 100
    weighted = OTExplainer(LinearRegression())(STUDY.X, y, sample_weight=weights)
    assert_allclose(weighted.phi_X.sum(), STUDY.model(STUDY.X[:100]).var(), rtol=0.45)
    assert (
        "fitted without them"
        in OTExplainer(KNeighborsRegressor())(STUDY.X, y, sample_weight=weights).notes[1]
    )


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_class_too_rare_to_cross_fit_is_named():
    y = np.where(STUDY.y > 0, "a", "b").astype(object)
    y[0] = "rare"
    with pytest.raises(ValueError, match="'rare' is absent"):
        OTExplainer(LogisticRegression())(STUDY.X, y)


def test_progress_appears_only_when_asked_for_or_watched(capsys):
    OTExplainer(LinearRegression())(STUDY.X, STUDY.y)
    assert capsys.readouterr().err == ""
    OTExplainer(LinearRegression(), progress=True)(STUDY.X, STUDY.y)
    assert "Scoring" in capsys.readouterr().err
