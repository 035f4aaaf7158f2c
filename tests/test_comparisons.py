"""Conditional, permutation and leave-one-out importance against closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

from helpers import clinic, correlated
from unbraid import ConditionalExplainer, LOCOExplainer, OTExplainer, PermutationExplainer, compare
from unbraid.datasets import block_correlation, linear_blocks

BETA = np.array([2, 1, 0, 0])
STUDY = linear_blocks(20_000, 4, rho=0.6, block_size=3, coefficients=BETA, random_state=0)
COVARIANCE = block_correlation(4, 3, 0.6)
CONDITIONAL = [
    ConditionalExplainer,
    lambda model, **options: ConditionalExplainer(model, method="scpi", **options),
    LOCOExplainer,
]


@pytest.mark.parametrize("explainer", CONDITIONAL)
def test_scores_are_conditional_variances(explainer):
    result = explainer(LinearRegression())(STUDY.X, STUDY.y)
    assert_allclose(result.phi_X, BETA**2 / np.diag(np.linalg.inv(COVARIANCE)), rtol=0.05, atol=0.001)


@pytest.mark.parametrize("explainer", CONDITIONAL)
def test_overlapping_groups_are_scored_jointly(explainer):
    groups = {"drivers": [0, 1], "second": [1, 2], "rest": ["x2", "x3"]}
    table = explainer(LinearRegression(), groups=groups)(STUDY.X, STUDY.y).conf_int()
    precision = np.linalg.inv(COVARIANCE)
    expected = [BETA[g] @ np.linalg.inv(precision[np.ix_(g, g)]) @ BETA[g] for g in ([0, 1], [1, 2], [2, 3])]
    assert list(table.index) == list(groups)
    assert_allclose(table.score, expected, rtol=0.05, atol=0.001)


def test_permutation_scores_are_marginal_variances():
    assert_allclose(PermutationExplainer(STUDY.model)(STUDY.X).phi_X, BETA**2, rtol=0.027)
    joint = PermutationExplainer(STUDY.model, groups={"drivers": [0, 1]})(STUDY.X)
    assert_allclose(joint.phi_X, BETA @ COVARIANCE @ BETA, rtol=0.028)


def test_near_copies_are_redundant_but_both_carry_signal(rng):
    X = correlated(rng, 2000, 2, 0.999)
    y = X.mean(axis=1) + rng.standard_normal(2000)
    table = compare(
        [kind(LinearRegression())(X, y) for kind in (OTExplainer, ConditionalExplainer, LOCOExplainer)]
    )
    assert_allclose(table["OT"].score, 0.5, rtol=0.15)
    assert_allclose(table[[("Conditional", "score"), ("LOCO", "score")]], 0, atol=0.005)


def test_a_factor_is_drawn_from_its_conditional_distribution(rng):
    x = rng.standard_normal(10_000)
    chances = special.softmax(np.outer(x, [0, 1.5, -1.5]), axis=1)
    level = (rng.random((10_000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    frame = pd.DataFrame({"x": x, "level": np.array(list("abc"))[level], "flag": level == 9})
    result = ConditionalExplainer(lambda rows: rows["level"] == "b")(frame)
    assert_allclose(result.phi_X, [0, np.mean(chances[:, 1] * (1 - chances[:, 1])), 0], rtol=0.04)


def test_loco_refits_boosters_and_formulas_on_mixed_tables(rng):
    table, y = clinic(rng, gaps=False)
    formula = smf.ols("y ~ age + pulse + smoker + visits + ward + noise", table.assign(y=y))
    for model in (HistGradientBoostingRegressor(max_iter=25, min_samples_leaf=5), formula):
        scores = LOCOExplainer(model, cv=2)(table, y).conf_int(multitest_method="holm")
        assert scores.reject_null[["ward", "noise"]].tolist() == [True, False]


def test_compare_refuses_results_that_do_not_line_up():
    whole, part = (PermutationExplainer(lambda X: X[:, 0])(STUDY.X[:50, :width]) for width in (3, 2))
    with pytest.raises(ValueError, match="'x2'"):
        compare({"whole": whole, "part": part})
    with pytest.raises(ValueError, match="same explainer"):
        compare([whole, whole])
