"""The distance correlation kernel, against its definition.

The dcor package takes half a minute to import, so agreement with it is checked by
benchmarks/distance_correlation.py.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from unbraid._core import core


def u_centred(column):
    n = len(column)
    distances = np.abs(column[:, None] - column)
    sums = distances.sum(axis=0)
    centred = distances - (sums[:, None] + sums) / (n - 2) + sums.sum() / ((n - 1) * (n - 2))
    np.fill_diagonal(centred, 0)
    return centred.ravel()


def by_definition(columns):
    centred = np.array([u_centred(column) for column in columns.T])
    norms = np.linalg.norm(centred, axis=1, keepdims=True)
    unit = np.divide(centred, norms, out=np.zeros_like(centred), where=norms > 1e-9)
    return unit @ unit.T


def assert_agree(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-11)


def mixed_columns(n):
    rng = np.random.default_rng(n)
    x, noise = rng.normal(size=(2, n))
    return np.column_stack([x, x**2 + noise, noise, x.round(), x > 0.5, rng.standard_cauchy(n)])


# The sizes straddle the powers of eight at which the kernel's tree gains a level.
@pytest.mark.parametrize("n", [4, 8, 9, 64, 65, 512, 513])
def test_matches_the_definition(n):
    columns = mixed_columns(n)
    assert_agree(core.distance_correlations(columns, 2), by_definition(columns))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(arrays(float, st.tuples(st.integers(4, 30), st.integers(1, 4)), elements=st.integers(-3, 3)))
def test_matches_the_definition_with_many_ties(columns):
    assert_agree(core.distance_correlations(columns, 1), by_definition(columns))


def test_columns_without_distance_variance_get_zero():
    lone_outliers = np.r_[-7.3, np.full(48, 0.1), 1e9]
    columns = np.column_stack([np.arange(50.0), np.full(50, 0.1), lone_outliers])
    np.testing.assert_array_equal(core.distance_correlations(columns, 1), np.diag([1, 0, 0]))


def test_units_and_offsets_do_not_matter():
    columns = (mixed_columns(300) * 1024).round()
    rescaled = columns * [1e300, -1e-300, 1, 1, 3, 1] + [0, 0, 1e15, -1e12, 0, 0]
    assert_agree(core.distance_correlations(rescaled, 1), by_definition(columns))


def test_threads_and_layout_do_not_matter():
    columns = np.random.default_rng(0).normal(size=(2000, 30))
    expected = core.distance_correlations(columns, 1)
    np.testing.assert_array_equal(core.distance_correlations(np.asfortranarray(columns), 3), expected)


def test_no_columns():
    assert core.distance_correlations(np.empty((5, 0)), 2).shape == (0, 0)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (np.ones((3, 2)), "four rows"),
        (np.ones(9), "two axes"),
        (np.array([[0], [1], [np.nan], [2]]), "finite"),
        (np.array([[0], [1], [np.inf], [2]]), "finite"),
    ],
)
def test_bad_input(columns, cause):
    with pytest.raises(ValueError, match=cause):
        core.distance_correlations(columns, 2)
