"""Intervals, tests, groups and contrasts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.stats.multitest import multipletests, multitest_methods_names

from helpers import explain
from unbraid.datasets import linear_blocks
from unbraid.inference.estimates import Quantities
from unbraid.inference.intervals import Reference, interval_table

STUDY = linear_blocks(300, 10, random_state=0)
RESULT = explain(lambda X: STUDY.model(X) + 0.2 * X[:, 9], STUDY.X, STUDY.y)


@pytest.mark.parametrize("target", ["X", "Z"])
@pytest.mark.parametrize("alternative", ["greater", "less", "two-sided"])
def test_the_table_is_the_wald_test(target, alternative):
    table = RESULT.conf_int(0.1, target=target, alternative=alternative, margin=0.3)
    score, se = getattr(RESULT, f"phi_{target}"), getattr(RESULT, f"se_{target}")
    above = se + (RESULT.features if target == "X" else RESULT.latents).upper_allowance
    assert (above > se).all()
    z = (score - 0.3) / np.where(
        {"greater": False, "less": True, "two-sided": score < 0.3}[alternative], above, se
    )
    p = {"greater": stats.norm.sf(z), "less": stats.norm.cdf(z), "two-sided": 2 * stats.norm.sf(abs(z))}[
        alternative
    ]
    assert list(table) == [
        "score",
        "se",
        "ci_lower",
        "ci_upper",
        "zscore",
        "pvalue",
        "reject_null",
        "ranking",
    ]
    assert_allclose(table.ci_lower, stats.norm.ppf(0.05, score, se))
    assert_allclose(table.ci_upper, stats.norm.ppf(0.95, score, above))
    assert_allclose(table.pvalue, p)
    assert_array_equal(table.reject_null, p < 0.1)
    assert_array_equal(table.ranking, stats.rankdata(-score))


@pytest.mark.parametrize("method", list(multitest_methods_names))
def test_every_statsmodels_correction(method):
    table = RESULT.conf_int(multitest_method=method)
    reject, adjusted = multipletests(table.pvalue, method=method)[:2]
    assert_allclose(table.pvalue_adj, adjusted)
    assert_array_equal(table.reject_null, reject)


def test_a_subset_is_corrected_for_its_own_size():
    table = RESULT.conf_int(features=["x7", 2], multitest_method="bonferroni")
    assert_allclose(table.pvalue_adj, np.minimum(2 * RESULT.conf_int().pvalue[["x7", "x2"]], 1))


def test_groups_in_every_spelling_sum_with_their_covariance():
    labels = ["live"] * 5 + ["null"] * 5
    named = pd.Series(labels, index=RESULT.feature_names)
    spellings = [
        {"live": [f"x{j}" for j in range(5)], "null": range(5, 10)},
        labels,
        named,
        pd.get_dummies(named).iloc[::-1],
        pd.get_dummies(labels).astype(int),
    ]
    covariance = RESULT.cov().to_numpy()
    assert_allclose(np.diag(covariance), RESULT.se_X**2)
    for groups in spellings:
        table = RESULT.conf_int(groups=groups)
        assert_allclose(table.score[["live", "null"]], RESULT.phi_X.reshape(2, 5).sum(axis=1))
        assert table.se["live"] == pytest.approx(np.sqrt(covariance[:5, :5].sum()))


def test_groups_may_overlap():
    table = RESULT.conf_int(groups={"a": [0, 1], "b": [1, 2, 2]})
    assert_allclose(table.score, [RESULT.phi_X[:2].sum(), RESULT.phi_X[1:3].sum()])


def test_thresholding_and_the_fixed_floor_are_off_until_asked_for():
    everything = {"all": range(10)}
    assert RESULT.phi_X.min() < 0
    assert RESULT.conf_int(groups=everything).score.item() == pytest.approx(RESULT.phi_X.sum())
    clipped = RESULT.conf_int(groups=everything, threshold_null=True).score.item()
    assert clipped == pytest.approx(np.maximum(RESULT.phi_X, 0).sum())
    assert_allclose(
        RESULT.conf_int(var_floor_c=0.1).se, RESULT.se_X + 0.1 / np.sqrt(300) / stats.norm.isf(0.025)
    )


def test_a_group_thresholded_to_zero_keeps_its_uncertainty():
    negative = {"negative": np.flatnonzero(RESULT.phi_X < 0)}
    plain, clipped = (RESULT.conf_int(groups=negative, threshold_null=each).iloc[0] for each in (False, True))
    assert (clipped.score, clipped.se) == (0, plain.se)


def test_a_contrast_uses_the_covariance():
    row, weights = RESULT.contrast(["x0", "x1"], "x2").iloc[0], np.array([1, 1, -1] + [0] * 7)
    assert row.score == pytest.approx(weights @ RESULT.phi_X)
    floors = RESULT.error_terms["leak"].to_numpy()  # they add, where a covariance would let them cancel
    sampling = weights @ RESULT.cov().to_numpy() @ weights - (weights @ floors) ** 2
    assert row.se == pytest.approx(np.sqrt(sampling + (np.abs(weights) @ floors) ** 2))
    assert row.reject_null
    allowance, z = RESULT.upper_allowance, stats.norm.isf(0.025)
    assert row.ci_upper == pytest.approx(row.score + z * (row.se + allowance[:2].sum()))
    assert row.ci_lower == pytest.approx(row.score - z * (row.se + allowance[2]))


@pytest.mark.parametrize(("errors", "tests"), [(np.eye(20), 20), (np.ones((1, 20)), 1)])
def test_simultaneous_intervals_match_sidak_when_independent_and_cost_nothing_when_equal(errors, tests):
    table = interval_table(
        Quantities(pd.RangeIndex(20), np.full(20, 2.5), errors),
        Reference(),
        100,
        alpha=0.05,
        alternative="greater",
        margin=0,
        simultaneous=True,
    )
    assert_allclose(table.ci_upper - 2.5, stats.norm.isf((1 - 0.95 ** (1 / tests)) / 2), rtol=0.03)
    assert_allclose(table.pvalue_adj, 1 - stats.norm.cdf(2.5) ** tests, atol=0.015)


def test_few_clusters_use_students_t():
    table = explain(STUDY.model, STUDY.X, STUDY.y, clusters=np.arange(300) % 12).conf_int()
    assert_allclose(table.pvalue, stats.t.sf(table.zscore, 11))


def test_the_summary_ranks_features_and_says_what_zero_means():
    text = RESULT.summary(max_rows=3, multitest_method="holm")
    assert text.index("x0") < text.index("x1") < text.index("... and 7 more")
    assert "bystander" in text
    assert "5 of 10 are above 0 at level 0.05 (one-sided), corrected for multiple tests (holm)" in text
