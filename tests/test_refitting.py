"""Intervals for a model that is fitted here: the training term, repeats, and agreement with the tests."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from sklearn.linear_model import Lasso, LinearRegression, PoissonRegressor
from sklearn.model_selection import KFold, ShuffleSplit

import refitting
import unbraid
from helpers import correlated
from learners import Cox, times
from unbraid import LOCOExplainer, OTExplainer, PermutationExplainer
from unbraid.inference.estimates import Quantities
from unbraid.inference.intervals import Reference, interval_table

X, Y = refitting.draw(0, 200, "simulated", None, "least squares")
RESULT = OTExplainer(LinearRegression())(X, Y)


@given(st.floats(-4, 12), st.floats(0.3, 1), st.floats(0, 2), st.sampled_from([0.01, 0.05, 0.4]))
def test_each_limit_is_the_margin_at_which_the_test_turns(value, test_se, allowance, alpha):
    one = Quantities(
        pd.RangeIndex(1), np.array([value]), np.ones((1, 1)), np.full((1, 1), test_se), allowance
    )

    def table(margin=0.0, alternative="greater"):
        return interval_table(one, Reference(), 10, alpha=alpha, alternative=alternative, margin=margin).iloc[
            0
        ]

    assert table(table().ci_lower).pvalue == pytest.approx(alpha / 2)
    assert table(table().ci_upper, "less").pvalue == pytest.approx(alpha / 2)
    assert table(table().ci_upper, "two-sided").pvalue == pytest.approx(alpha)
    assert table().pvalue == pytest.approx(stats.norm.sf(value / test_se))


def test_the_lower_limit_solves_the_manuals_equation():
    row, z = RESULT.conf_int().loc["x0"], stats.norm.isf(0.025)
    at_zero = (row.score / row.zscore) ** 2

    def gap(truth):
        return (row.score - truth) ** 2 - z**2 * (at_zero + (row.se**2 - at_zero) * truth / row.score)

    assert row.se**2 > 1.5 * at_zero
    assert row.ci_lower == pytest.approx(optimize.brentq(gap, 0, row.score))


@pytest.mark.parametrize(
    "options", [{}, {"simultaneous": True}, {"groups": {"a": [6, 7], "b": [2, 8], "c": [7, 9]}}]
)
def test_an_interval_excludes_zero_exactly_when_the_one_sided_test_does_at_half_the_level(options):
    for alpha in np.geomspace(0.002, 0.9, 25):
        table = RESULT.conf_int(alpha, **options)
        assert_array_equal(table.ci_lower > 0, table.get("pvalue_adj", table.pvalue) < alpha / 2)


@pytest.mark.parametrize(
    ("explainer", "options"),
    [
        (OTExplainer, {"cv": 5}),
        (OTExplainer, {"cv": ShuffleSplit(1, test_size=0.7)}),
        (PermutationExplainer, {"cv": 5}),
        (unbraid.ConditionalExplainer, {"cv": 5}),
    ],
)
def test_standard_errors_match_the_spread_between_samples(explainer, options):
    results = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        rows = correlated(rng, 400, 3, 0.75)
        y = rows[:, 0] / 2 + rows[:, 1] / 2 + rng.standard_normal(400)
        results.append(explainer(LinearRegression(), random_state=seed, **options)(rows, y))
    scores, errors = (np.array([getattr(each, name)[:2] for each in results]) for name in ("phi_X", "se_X"))
    assert np.sqrt(np.mean(errors**2) / scores.var(axis=0).mean()) == pytest.approx(1, abs=0.15)
    assert np.mean([each.contrast(0, 1, alternative="two-sided").reject_null for each in results]) < 0.1


def test_a_function_as_the_loss_gets_the_training_term_of_the_built_in_one():
    given = OTExplainer(LinearRegression(), loss=refitting.squared)(X, Y)
    assert_allclose(given.se_X, RESULT.se_X, rtol=0.02)


def test_counts_get_the_training_term_on_the_log_scale(rng):
    results = []
    for seed in range(150):
        rows = rng.standard_normal((400, 1))
        explainer = OTExplainer(PoissonRegressor(alpha=0), loss="poisson_deviance", random_state=seed)
        results.append(explainer(rows, rng.poisson(np.exp(rows[:, 0] / 2))))
    errors = np.array([each.se_X for each in results])
    assert np.sqrt(np.mean(errors**2)) / np.std([each.phi_X for each in results]) == pytest.approx(
        1, abs=0.15
    )


class Counted(LinearRegression):
    fits = 0

    def fit(self, X, y):
        Counted.fits += 1
        return super().fit(X, y)


@pytest.mark.parametrize(
    ("kind", "rows", "options", "fits"),
    [
        (OTExplainer, 300, {}, 25),
        (OTExplainer, 301, {}, 5),
        (OTExplainer, 300, {"cv": 5}, 5),
        (OTExplainer, 300, {"n_repeats": 1}, 5),
        (OTExplainer, 301, {"cv": 3, "n_repeats": 2}, 6),
        (LOCOExplainer, 300, {"n_jobs": 1}, 15),
    ],
)
def test_only_a_small_table_is_repeated_unasked(rng, monkeypatch, kind, rows, options, fits):
    monkeypatch.setattr(Counted, "fits", 0)
    kind(Counted(), **options)(rng.standard_normal((rows, 2)), rng.standard_normal(rows))
    assert Counted.fits == fits


@pytest.mark.parametrize("kind", [OTExplainer, LOCOExplainer])
def test_the_noise_of_the_split_is_the_spread_over_seeds(kind):
    options = {"nsamples": 64} if kind is OTExplainer else {}
    results = [
        kind(LinearRegression(), n_repeats=3, random_state=seed, **options)(X[:100, 4:7], Y[:100])
        for seed in range(40)
    ]
    reported = np.sqrt(np.mean([each.split_se**2 for each in results]))
    assert reported == pytest.approx(
        np.sqrt(np.var([each.phi_X for each in results], axis=0).mean()), rel=0.2
    )
    assert kind(LinearRegression(), n_repeats=1)(X, Y).split_se is None


@pytest.mark.parametrize("cv", ["prefit", KFold(3), [(np.arange(100), np.arange(100, 200))]])
def test_repeats_of_the_same_folds_are_refused(cv):
    with pytest.raises(ValueError, match="n_repeats"):
        OTExplainer(LinearRegression().fit(X, Y), cv=cv, n_repeats=2)(X, Y)


@pytest.mark.parametrize("kind", [OTExplainer, LOCOExplainer])
def test_each_folds_risk_score_may_have_its_own_constant(rng, kind):
    outcome, in_years = times(rng, X[:, 0]), X[:, [0, 8, 9]] + [0, 2010, 0]
    plain, offset = (kind(Cox())(rows, outcome) for rows in (X[:, [0, 8, 9]], in_years))
    assert_allclose(offset.phi_X, plain.phi_X, atol=1e-9)
    assert plain.conf_int().reject_null["x0"]


def refitted(model, slope, runs=80):
    """The first feature's table in each of many samples."""
    tables = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((400, 3))
        result = OTExplainer(model, n_jobs=1)(X, slope * X[:, 0] + rng.standard_normal(400))
        tables.append(result.conf_int().iloc[0])
    return pd.DataFrame(tables)


def test_a_heavy_lassos_standard_errors_match_the_spread_between_samples():
    tables = refitted(Lasso(0.8), 1)
    assert tables.se.mean() == pytest.approx(tables.score.std(), rel=0.2)


def test_a_fit_that_finds_nothing_does_not_rule_out_a_small_effect(rng):
    """An importance of (1.96 sigma)^2 / n can pass unseen."""
    table = OTExplainer(Lasso(100))(rng.standard_normal((500, 2)), 3 * rng.standard_normal(500)).conf_int()
    assert_array_equal(table.score, 0)
    assert_allclose(table.ci_upper, (1.96 * 3) ** 2 / 500, rtol=0.25)


def test_pure_noise_has_the_spread_that_the_overfit_factor_gives():
    """With no signal, least squares scores a chi-square's noise, and u + t alone would count it twice."""
    tables = refitted(LinearRegression(), 0, runs=150)
    assert np.sqrt(np.square(tables.se).mean()) == pytest.approx(tables.score.std(), rel=0.3)


class Erratic(LinearRegression):
    """A learner that answers to its rows far more than least squares does."""

    def fit(self, X, y):
        super().fit(X, y)
        self.coef_ = 1 + 10 * (self.coef_ - 1) * [1, 0, 0] - [0, 1, 1]
        return self


def test_fold_models_that_disagree_widen_the_interval():
    tables = refitted(Erratic(), 1)
    assert tables.se.mean() == pytest.approx(tables.score.std(), rel=0.35)
