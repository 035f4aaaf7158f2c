"""The Gaussian map against closed forms, and its influence function against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.linear_model import LinearRegression

from helpers import correlated, explain
from unbraid._core import core
from unbraid._utils.roots import symmetric_roots
from unbraid.datasets import genizi, linear_blocks

GENIZI = {"marginals": "linear", "structure": "dense"}


@pytest.mark.parametrize("method", ["cpi", "scpi"])
@pytest.mark.parametrize("sampling", ["resample", "normal", "permutation", "condperm"])
def test_a_linear_model_gives_genizis_decomposition(rng, method, sampling):
    X = rng.standard_normal((2000, 5)) @ rng.standard_normal((5, 5)) * [1, 10, 0.1, 3, 1]
    beta = np.array([1, 0.2, -5, 0, 0])
    result = explain(lambda rows: rows @ beta, X, method=method, sampling_method=sampling, **GENIZI)
    root = linalg.sqrtm(np.corrcoef(X.T))
    assert_allclose(result.phi_X, root**2 @ (root @ (X.std(axis=0) * beta)) ** 2, rtol=0.005)
    assert_allclose(result.phi_X.sum(), result.phi_Z.sum(), rtol=1e-12)
    assert_allclose(result.weights, root**2, atol=1e-12)


def test_genizi_splits_the_variance_of_two_correlated_features():
    # With correlation r and f = x0, the shares are 1 - r^2 / 2 and r^2 / 2.
    assert_allclose(genizi(np.array([[1, 0.6], [0.6, 1]]), np.array([1, 0])), [0.82, 0.18])


@given(st.lists(st.tuples(st.integers(-8, 8), st.integers(-1000, 1000)), min_size=3, max_size=3))
def test_units_and_offsets_change_nothing(changes):
    X = correlated(np.random.default_rng(0), 100, 3)
    scale = 10.0 ** np.array([power for power, _ in changes])
    offset = scale * np.array([shift for _, shift in changes])

    def model(rows):
        return np.sin(rows[:, 0]) + rows[:, 1] * rows[:, 2]

    plain = explain(model, X, model(X) + 1)
    changed = explain(lambda rows: model((rows - offset) / scale), X * scale + offset, model(X) + 1)
    assert_allclose(changed.phi_X, plain.phi_X, rtol=1e-8)
    assert_allclose(changed.se_X, plain.se_X, rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_scores_follow_the_outcomes_units(unit):
    study = linear_blocks(100, 5, random_state=0)
    plain = explain(study.model, study.X, study.y)
    scaled = explain(lambda X: unit * study.model(X), study.X, unit * study.y)
    assert_allclose(scaled.conf_int().zscore, plain.conf_int().zscore, rtol=1e-6)


def test_column_order_matters_only_through_the_draws(rng):
    X, order = correlated(rng, 1000, 4), [2, 0, 3, 1]

    def model(rows):
        return np.tanh(rows[:, 0]) + rows[:, 1] * rows[:, 2]

    plain = explain(model, X)
    shuffled = explain(lambda rows: model(rows[:, np.argsort(order)]), X[:, order])
    assert (np.abs(shuffled.phi_X - plain.phi_X[order]) < 5 * plain.mc_se[order]).all()


def test_a_copied_column_shares_its_importance(rng):
    X = rng.standard_normal((20_000, 2))[:, [0, 1, 1]]
    assert_allclose(explain(lambda rows: rows[:, 0] + 2 * rows[:, 1], X).phi_X, [1, 2, 2], rtol=0.05)


def test_the_reported_monte_carlo_error_is_the_spread_over_seeds(rng):
    X = correlated(rng, 2000, 3)
    y = rng.standard_normal(2000)
    runs = [
        explain(lambda rows: np.sign(np.sin(3 * rows[:, 0])), X, y, random_state=seed) for seed in range(40)
    ]
    spread = np.std([run.phi_X for run in runs], axis=0)
    assert_allclose(np.mean([run.mc_se for run in runs], axis=0), spread, rtol=0.35)


def test_separate_data_sets_the_map(rng):
    background, X = correlated(rng, 5000, 2, 0.9), correlated(rng, 200, 2, 0.9)
    result = explain(lambda rows: rows[:, 0], X, data=background, **GENIZI)
    assert_allclose(result.weights, linalg.sqrtm(np.corrcoef(background.T)) ** 2, atol=1e-12)
    assert result.settings.map_rows == 5000


def test_data_that_repeats_x_is_not_counted_as_independent():
    study = linear_blocks(200, 5, random_state=0)
    plain = explain(study.model, study.X, study.y)
    for data in (study.X.copy(), study.X[::-1]):
        assert_allclose(explain(study.model, study.X, study.y, data=data).se_X, plain.se_X, rtol=1e-9)


@pytest.mark.parametrize("singular", [False, True])
def test_the_influence_is_the_derivative_in_a_rows_weight(rng, singular):
    X = rng.standard_normal((40, 4)) @ rng.standard_normal((4, 4))
    if singular:
        X[:, 3] = X[:, 0] - X[:, 1]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    C, D = rng.standard_normal((2, 4, 4))
    importance, whole = rng.random(4), np.array([0, 4])

    def fitted(weights):
        covariance = np.cov(X.T, aweights=weights, bias=True)
        scale = np.sqrt(np.diag(covariance))
        values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
        return scale, vectors * np.sqrt(np.where(values > 1e-12, values, 0)) @ vectors.T

    root = fitted(np.ones(40))[1]
    expected = []
    for row in np.eye(40):
        (up_scale, up), (down_scale, down) = (
            fitted(1 / 40 + step * (row - 1 / 40)) for step in (1e-5, -1e-5)
        )
        F = np.linalg.pinv(root, 1e-7) @ (up_scale[:, None] * up - down_scale[:, None] * down) / 2e-5
        expected.append([(F * C).sum(axis=0) + (F * D).sum(axis=1), (up**2 - down**2) @ importance / 2e-5])
    spectrum, *_, basis = symmetric_roots(whole, np.corrcoef(X.T), 1)
    found = np.stack(
        core.gaussian_influence(
            whole,
            spectrum=spectrum,
            basis=basis,
            rows=X,
            direction=C,
            origin=D,
            importance=importance,
            threads=2,
        ),
        axis=1,
    )
    assert_allclose(found - found.mean(axis=0), expected, atol=8e-5 * np.abs(expected).max())


def test_adjusting_scores_what_the_adjusters_leave(rng):
    age = rng.standard_normal(5000)
    X = np.column_stack([age, age + rng.standard_normal(5000) / 2, age + rng.standard_normal(5000) / 2])
    model = LinearRegression().fit(X, 3 * X[:, 0] + 2 * X[:, 1])
    result = explain(model, X, adjust=["x0"])
    assert list(result.feature_names) == ["x1", "x2"]
    assert_allclose(result.phi_X, [1, 0], rtol=0.05, atol=1e-3)
    table = result.conf_int(multitest_method="bonferroni")
    assert_allclose(table.pvalue_adj, np.minimum(2 * table.pvalue, 1))
    assert table.reject_null.tolist() == [True, False]
