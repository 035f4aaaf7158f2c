"""Sampling error of the estimates, as *error rows*: a matrix E whose E'E is their covariance.

Summing E's columns gives a group's error rows, and weighting its rows by normal multipliers is the multiplier
bootstrap, so inference needs nothing else.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unbraid._core import core
from unbraid._utils.arrays import Floats, Indices, runs, starts_of
from unbraid._utils.roots import any_root

_CHUNK_NUMBERS = 1 << 22
# A studentised mean with skewness g needs an interval wider by this multiple of g^2 to cover 95%: the term
# (z^4 + 2 z^2 - 3) / 18 of its Edgeworth expansion. Importance is a mean of squares, so it is always skewed.
_EDGEWORTH = 1.08
_MAX_SKEW = 0.06  # beyond this an outlier is at work, and has already widened the interval
_FOLD_CORRELATION = 0.8  # at most 1 in theory; forests on pure noise need 0.5


@dataclass(frozen=True)
class Terms:
    """Each row adds weight * (value - mean) to the estimates' error, with the others in its unit."""

    values: Floats
    units: Indices
    weights: Floats
    mean: Floats | None = None


def _unit_sums(terms: list[Terms]) -> Iterator[Floats]:
    """The terms added up within each unit, some units at a time."""
    present = np.unique(np.concatenate([term.units for term in terms]))
    places, width = [np.searchsorted(present, term.units) for term in terms], terms[0].values.shape[1]
    for run in runs(len(present), max(width, _CHUNK_NUMBERS // width)):
        sums = np.zeros((run.stop - run.start, width))
        for term, place in zip(terms, places, strict=True):
            inside = (run.start <= place) & (place < run.stop)
            weights, units = term.weights[inside], place[inside] - run.start
            incidence = sparse.csc_array((weights, units, starts_of(inside)), shape=(len(sums), len(place)))
            sums += incidence @ term.values
            if term.mean is not None:
                sums -= np.outer(np.bincount(units, weights, len(sums)), term.mean)
        yield sums


def _compact(chunks: Iterator[Floats], threads: int) -> tuple[Floats, Floats]:
    """Error rows with the same covariance and no more rows than columns, and each estimate's skewness."""
    first = next(chunks)
    width, whole = first.shape[1], np.array([0, first.shape[1]])
    # Powers of very large or small scores would leave the range of a double.
    unit = np.abs(first).max() or 1.0
    squares, cubes, covariance = np.zeros(width), np.zeros(width), 0.0
    for chunk in itertools.chain([first], chunks):
        chunk = chunk / unit
        squares += np.einsum("ij,ij->j", chunk, chunk)
        cubes += np.einsum("ij,ij,ij->j", chunk, chunk, chunk)
        if len(first) >= width:
            covariance += core.block_products(whole, chunk, chunk, threads)
    deviation = np.where(squares > 1e-200, np.sqrt(squares), np.inf)
    skewness = cubes / deviation**3
    if len(first) < width:
        return first, skewness
    root = any_root(np.reshape(covariance, (width, width)) / deviation / deviation[:, None], threads)
    return root * (np.sqrt(squares) * unit), skewness


def standard_errors(errors: Floats) -> Floats:
    unit = np.maximum(np.abs(errors).max(axis=0), 1e-300)
    return unit * np.sqrt(np.square(errors / unit).sum(axis=0))


def error_rows(
    scores: Terms, influence: Terms, shifts: Floats, leaked: Floats, cross_fitted: bool, threads: int
) -> Floats:
    """`shifts` are further error rows. `leaked` is the share of each estimate that may be missing."""
    assert scores.mean is not None
    units = len(np.unique(scores.units[scores.weights > 0]))
    correction = np.sqrt(units / (units - 1))
    errors, skewness = _compact(_unit_sums([scores, influence]), threads)
    errors = errors * (correction * (1 + _EDGEWORTH * np.minimum(skewness**2, _MAX_SKEW)))
    # Only importance that is surely there can be lost, so this never decides a test against zero.
    loss = -leaked * np.maximum(scores.mean - 2 * standard_errors(errors), 0)
    parts = [errors, shifts, loss[None]]
    if cross_fitted:
        own = correction * _compact(_unit_sums([scores]), threads)[0]
        parts.append(own * np.sqrt(_fold_share(scores.mean, standard_errors(own))))
    return np.vstack(parts)


def _fold_share(estimates: Floats, errors: Floats) -> Floats:
    """How much of each feature's row variance to count again, because the folds share training rows.

    Row i's noise enters row k's score through the model, and row k's enters row i's. That can double the part of
    the variance that comes from fitting noise, which for a null feature is all of it. For a feature with signal
    that part is taken to be no larger than it typically is among those with none.
    """
    quiet = np.sort(errors[(estimates < 3 * errors) & (errors > 0)])
    if not len(quiet):
        return np.zeros(len(errors))
    # A median weighted by size, so that many features which the model barely uses cannot pull it to zero.
    typical = quiet[np.searchsorted(np.cumsum(quiet), quiet.sum() / 2)]
    return _FOLD_CORRELATION * np.square(typical / np.maximum(errors, typical))
