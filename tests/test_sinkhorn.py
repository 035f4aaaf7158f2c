"""Entropic transport, against closed forms, POT and the conditions that define its solution."""

import pickle
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning

from unbraid._core import core
from unbraid.transport import PointCloud, sinkhorn

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def cloud(n, m, dimensions=2):
    rng = np.random.default_rng([n, m, dimensions])
    return PointCloud(rng.exponential(size=(n, dimensions)) - 1, rng.normal(size=(m, dimensions)))


def costs(points):
    return cdist(points.x, points.y, "sqeuclidean")


def uniform(n):
    return np.full(n, 1 / n)


def distance(plan, other):
    return np.abs(plan - other).sum()


def assert_solves(coupling, cost, a, b, tol=1e-8):
    """Only the optimum has both the Gibbs form and the right marginals."""
    exponents = (coupling.f[:, None] + coupling.g - cost) / coupling.epsilon
    with np.errstate(divide="ignore"):
        gibbs = np.exp(np.log(a)[:, None] + np.log(b) + exponents)
    rounding = 1e-13 + 1e-15 * np.abs(cost).max() / coupling.epsilon
    error = distance(coupling.plan.sum(axis=0), b) / a.sum()
    assert distance(coupling.plan, gibbs) <= rounding * a.sum()
    np.testing.assert_allclose(coupling.plan.sum(axis=1), a, rtol=1e-12)
    assert error <= tol
    assert coupling.convergence.converged
    assert coupling.convergence.marginal_error == pytest.approx(error, abs=tol / 100)


@pytest.mark.parametrize("offset", [0, 1000, -1e15])
def test_two_by_two_closed_form(offset):
    plan = sinkhorn(np.array([[0, 1], [1, 0]]) + offset, epsilon=1).plan
    np.testing.assert_allclose(plan, np.array([[np.e, 1], [1, np.e]]) / (2 * np.e + 2), rtol=1e-12)


@pytest.mark.parametrize("epsilon", [0.05, 0.5, 5])
def test_gaussians_have_the_closed_form_coupling(epsilon):
    # The coupling is Gaussian, and the cross term of its log density must be 2 x y / epsilon.
    sd_x, sd_y, mean_y = 1.0, 1.7, 3.0
    covariance = np.sqrt((sd_x * sd_y) ** 2 + epsilon**2 / 16) - epsilon / 4
    rho = covariance / (sd_x * sd_y)
    s, t = np.linspace(-8, 8, 400), np.linspace(-8, 8, 450)
    expected = softmax(-(s[:, None] ** 2 - 2 * rho * np.outer(s, t) + t**2) / (2 * (1 - rho**2)))
    points = PointCloud(sd_x * s, mean_y + sd_y * t)
    coupling = sinkhorn(points, softmax(-(s**2) / 2), softmax(-(t**2) / 2), epsilon=epsilon, tol=1e-11)
    assert distance(coupling.plan, expected) < 1e-9


@pytest.mark.parametrize("epsilon", [0.1, 1])
def test_matches_pot(epsilon, monkeypatch):
    monkeypatch.setenv("POT_BACKEND_DISABLE_PYTORCH", "1")  # Saves seconds of import.
    ot = pytest.importorskip("ot")
    rng = np.random.default_rng(0)
    cost, a, b = costs(cloud(150, 200)), rng.dirichlet(np.ones(150)), rng.dirichlet(np.ones(200))
    expected = ot.sinkhorn(a, b, cost, epsilon, stopThr=1e-13, numItermax=100_000)
    assert distance(sinkhorn(cost, a, b, epsilon=epsilon, tol=1e-11).plan, expected) < 1e-9


def test_small_epsilon_finds_the_assignment():
    cost = np.random.default_rng(0).random((60, 60))
    best = cost[linear_sum_assignment(cost)].mean()
    coupling = sinkhorn(cost, epsilon=1e-6)
    assert_solves(coupling, cost, uniform(60), uniform(60))
    assert (coupling.plan * cost).sum() == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize(("dimensions", "epsilon"), [(1, 0.002), (2, 0.02), (2, 1), (12, 0.02)])
def test_default_tolerance_is_near_the_converged_plan(dimensions, epsilon):
    points = cloud(400, 400, dimensions)
    converged = sinkhorn(costs(points), epsilon=epsilon, tol=1e-11)
    assert_solves(converged, costs(points), uniform(400), uniform(400), tol=1e-11)
    coupling = sinkhorn(points, epsilon=epsilon)
    assert distance(coupling.plan, converged.plan) < 2e-7
    assert coupling.convergence.iterations < 33


@st.composite
def problems(draw):
    n, m = draw(st.integers(1, 12)), draw(st.integers(1, 12))
    masses = st.sampled_from([0, 1e-30, 1e-7, 1]) | st.floats(0.01, 1)
    a, b = (draw(arrays(float, size, elements=masses).filter(np.any)) for size in (n, m))
    cost = draw(arrays(float, (n, m), elements=st.floats(-10, 10) | st.just(1e3)))
    return cost, a / a.sum(), b / b.sum(), 10 ** draw(st.floats(-3, 2))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(problems())
def test_solves_any_small_problem(problem):
    cost, a, b, epsilon = problem
    assert_solves(sinkhorn(cost, a, b, epsilon=epsilon), cost, a, b)


def test_mass_crosses_a_wide_gap_between_almost_balanced_clusters():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 100)) + np.repeat([0, 100], 50)
    points, b = PointCloud(x, y), uniform(100) * np.repeat([1 + 1e-6, 1 - 1e-6], 50)
    coupling = sinkhorn(points, None, b, epsilon=0.05)
    assert_solves(coupling, costs(points), uniform(100), b)
    assert coupling.plan[50:, :50].sum() == pytest.approx(5e-7, abs=1e-8)


def test_row_and_column_offsets_do_not_change_the_plan():
    rng = np.random.default_rng(0)
    cost = costs(cloud(200, 170))
    shifted = cost + 1e6 * rng.normal(size=(200, 1)) + 1e4 * rng.normal(size=170)
    assert distance(sinkhorn(shifted, epsilon=0.05).plan, sinkhorn(cost, epsilon=0.05).plan) < 1e-6


def test_huge_costs_forbid_pairs():
    cost = costs(cloud(40, 40))
    cost[:20, 20:] = cost[20:, :20] = 1e30
    plan = sinkhorn(cost, epsilon=0.2).plan
    assert not plan[cost == 1e30].any()
    assert distance(2 * plan[:20, :20], sinkhorn(cost[:20, :20], epsilon=0.2).plan) < 1e-6


def test_points_without_mass_get_none_and_have_exact_potentials():
    cost = costs(cloud(90, 120))
    a, b = np.tile([0, 1, 1], 30) / 60, np.tile([1, 0], 60) / 60
    coupling = sinkhorn(cost, a, b, epsilon=0.1, tol=1e-12)
    assert not coupling.plan[a == 0].any()
    assert not coupling.plan[:, b == 0].any()
    f = -0.1 * logsumexp((coupling.g - cost) / 0.1, b=b, axis=1)
    g = -0.1 * logsumexp((coupling.f - cost.T) / 0.1, b=a, axis=1)
    np.testing.assert_allclose(np.r_[coupling.f, coupling.g], np.r_[f, g], atol=1e-9)


def test_masses_need_not_sum_to_one():
    cost, a = costs(cloud(30, 20)), np.arange(1.0, 31)
    assert_solves(sinkhorn(cost, a, epsilon=0.3), cost, a, uniform(20) * a.sum())


@pytest.mark.parametrize("epsilon", [0.005, 0.5])
def test_threads_do_not_change_the_result(epsilon):
    one, three = (sinkhorn(cloud(1201, 1003), epsilon=epsilon, n_jobs=n_jobs) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.convergence.history, three.convergence.history)
    for name in ("f", "g", "plan"):
        assert np.array_equal(getattr(one, name), getattr(three, name))


@pytest.mark.parametrize("cache_bytes", [0, 100_000])
def test_a_kernel_too_large_to_cache_is_recomputed(cache_bytes, monkeypatch):
    monkeypatch.setattr("unbraid.transport._CACHE_BYTES", cache_bytes)
    points = cloud(301, 250)
    assert_solves(sinkhorn(points, epsilon=0.05), costs(points), uniform(301), uniform(250))


def test_a_point_cloud_builds_its_plan_on_demand_from_its_own_copy():
    x, y = np.array(cloud(300, 200).x), cloud(300, 200).y
    coupling = sinkhorn(PointCloud(x, y), epsilon=0.5)
    x[:] = 0
    saved = pickle.dumps(coupling)
    assert len(saved) < 300 * 200
    for result in (coupling, pickle.loads(saved)):
        assert_solves(result, costs(cloud(300, 200)), uniform(300), uniform(200))


@pytest.mark.parametrize(("options", "remedy"), [({"max_iter": 2}, "max_iter"), ({"tol": 1e-30}, "stalled")])
def test_failure_to_converge_warns_and_reports_the_true_error(options, remedy):
    with pytest.warns(ConvergenceWarning, match=remedy):
        coupling = sinkhorn(cloud(100, 80), epsilon=0.01, **options)
    record = coupling.convergence
    assert not record.converged
    assert record.iterations == len(record.history) <= options.get("max_iter", 1000)
    assert record.marginal_error == pytest.approx(distance(coupling.plan.sum(axis=0), 1 / 80), abs=1e-10)


def test_ctrl_c_stops_a_long_solve(ctrl_c):
    points, start = cloud(20_000, 20_000), time.monotonic()
    ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        sinkhorn(points, epsilon=0.02, n_jobs=2)
    assert time.monotonic() - start < 5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"cost": [1, 2]}, "cost must be a non-empty matrix"),
        ({"cost": np.empty((0, 3))}, "cost must be a non-empty matrix"),
        ({"cost": [[1, 2], [3]]}, "cost must be an array of real"),
        ({"cost": [[1j]]}, "cost must be an array of real"),
        ({"cost": np.ma.masked_equal(np.eye(2), 0)}, "masked"),
        ({"cost": [[0, np.nan]]}, "cost must be finite"),
        ({"cost": [[0, np.inf]]}, "cost must be finite"),
        ({"cost": [[-np.inf, 0]]}, "cost must be finite"),
        ({"cost": [[0, 1e300]], "epsilon": 1e-20}, "overflows"),
        ({"cost": PointCloud([1e200], [0])}, "overflows"),
        ({"a": [1]}, r"a must have shape \(2,\)"),
        ({"b": [2, -1]}, "b must hold no negative"),
        ({"b": [1, np.nan]}, "NaN"),
        ({"a": [0, 0]}, "a must have a positive finite total"),
        ({"a": [1, 1], "b": [1, 2]}, "same total"),
        ({"epsilon": 0}, "epsilon"),
        ({"epsilon": "1"}, "epsilon"),
        ({"epsilon": 1e-320}, "epsilon"),
        ({"tol": np.nan}, "tol"),
        ({"max_iter": 0}, "max_iter"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        sinkhorn(**{"cost": np.eye(2), "epsilon": 1, **arguments})


@pytest.mark.parametrize(
    ("x", "cause"),
    [([], "non-empty"), ([[np.nan]], "x must be finite"), ([[1, 2]], "same number of columns")],
)
def test_bad_points(x, cause):
    with pytest.raises(ValueError, match=cause):
        PointCloud(x, [[0.0]])


def assert_inverts_the_distribution(queries, points, log_weights, epsilon, uniforms):
    drawn = core.gibbs_draw(queries, points, log_weights, epsilon, uniforms, 2)
    probabilities = softmax(log_weights - cdist(queries, points, "sqeuclidean") / epsilon, axis=1)
    rows = np.arange(len(queries))
    upper = probabilities.cumsum(axis=1)[rows, drawn]
    assert drawn.dtype == np.int64
    assert (probabilities[rows, drawn] > 0).all()
    assert (uniforms <= upper + 1e-3).all()
    assert (uniforms >= upper - probabilities[rows, drawn] - 1e-3).all()


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    seed=st.integers(0, 2**32),
    n_points=st.integers(1, 400),
    dimensions=st.integers(1, 12),
    epsilon=st.sampled_from([1e-40, 1e-4, 0.02, 0.1, 10]),
    offset=st.sampled_from([0, 1e6]),
    outlier=st.sampled_from([0, 30, 1e5]),
)
def test_gibbs_draw_inverts_the_distribution(seed, n_points, dimensions, epsilon, offset, outlier):
    rng = np.random.default_rng(seed)
    queries, points = (rng.normal(size=(n, dimensions)) + offset for n in (203, n_points))
    queries[-1] += outlier
    points[-1] += outlier
    log_weights = np.where(rng.random(n_points) < 0.2, -np.inf, 3 * rng.normal(size=n_points))
    log_weights[n_points // 2] = 0
    assert_inverts_the_distribution(
        queries, points, log_weights + offset, epsilon, np.r_[0, 1, rng.random(201)]
    )


def test_gibbs_draws_reproduce_the_plan_on_any_number_of_threads():
    points, strata = cloud(20, 300), 5000
    coupling = sinkhorn(points, epsilon=0.1)
    queries, uniforms = np.repeat(points.x, strata, axis=0), np.tile((np.arange(strata) + 0.5) / strata, 20)
    one, three = (core.gibbs_draw(queries, points.y, coupling.g / 0.1, 0.1, uniforms, n) for n in (1, 3))
    np.testing.assert_array_equal(one, three)
    counts = [np.bincount(drawn, minlength=300) for drawn in one.reshape(20, strata)]
    np.testing.assert_allclose(counts, 20 * strata * coupling.plan, rtol=1e-3, atol=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"points": np.empty((0, 1)), "log_weights": []}, "at least one row"),
        ({"points": np.zeros((2, 3))}, "same number of columns"),
        ({"queries": [[np.nan]]}, "finite"),
        ({"queries": [[1e200]]}, "overflows"),
        ({"log_weights": [0]}, "one entry for each point"),
        ({"log_weights": [0, np.nan]}, "log_weights must be finite"),
        ({"log_weights": [-np.inf, -np.inf]}, "not all -infinity"),
        ({"epsilon": 0}, "epsilon"),
        ({"uniforms": []}, "one entry for each query"),
        ({"uniforms": [np.nan]}, r"\[0, 1\]"),
    ],
)
def test_gibbs_draw_rejects_bad_input(arguments, cause):
    valid = {"queries": [[0]], "points": [[0], [1]], "log_weights": [0, 0], "epsilon": 1, "uniforms": [0.5]}
    with pytest.raises(ValueError, match=cause):
        core.gibbs_draw(**{**valid, **arguments}, threads=1)
