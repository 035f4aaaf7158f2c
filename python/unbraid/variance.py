"""Sampling error of the estimates, as *error rows*: a matrix E whose E'E is their covariance.

Summing E's columns gives a group's error rows, and weighting its rows by normal multipliers is the multiplier
bootstrap, so inference needs nothing else.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unbraid._core import core
from unbraid.arrays import Floats, Indices, runs

_CHUNK_NUMBERS = 1 << 22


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
    incidences = [
        sparse.csr_array(
            (term.weights, (np.searchsorted(present, term.units), np.arange(len(term.units)))),
            shape=(len(present), len(term.units)),
        )
        for term in terms
    ]
    width = terms[0].values.shape[1]
    for run in runs(len(present), max(width, _CHUNK_NUMBERS // width)):
        sums = np.zeros((run.stop - run.start, width))
        for term, incidence in zip(terms, incidences, strict=True):
            chosen = incidence if len(sums) == len(present) else incidence[run]
            sums += chosen @ term.values
            if term.mean is not None:
                sums -= np.outer(chosen.sum(axis=1), term.mean)
        yield sums


def _compact(chunks: Iterator[Floats], threads: int) -> Floats:
    """Error rows with the same covariance, and no more of them than columns."""
    first = next(chunks)
    if len(first) < first.shape[1]:
        return first
    whole = np.array([0, first.shape[1]])
    unit = np.abs(first).max() or 1.0  # squares of very large or small scores would leave the range of a double
    covariance = core.block_products(whole, first / unit, first / unit, threads)
    for chunk in chunks:
        covariance += core.block_products(whole, chunk / unit, chunk / unit, threads)
    covariance = covariance.reshape(first.shape[1], -1)
    deviation = np.sqrt(np.diag(covariance))
    divisor = np.where(deviation > 0, deviation, 1)
    root = core.gaussian_roots(whole, covariance / divisor / divisor[:, None], threads)[2]
    return root.reshape(covariance.shape) * (deviation * unit)


def standard_errors(errors: Floats) -> Floats:
    unit = np.maximum(np.abs(errors).max(axis=0), 1e-300)
    return unit * np.sqrt(np.square(errors / unit).sum(axis=0))


def error_rows(scores: Terms, influence: Terms, shifts: Floats, cross_fitted: bool, threads: int) -> Floats:
    """`shifts` are further errors, each of which moves all estimates together."""
    units = len(np.unique(scores.units[scores.weights > 0]))
    correction = np.sqrt(units / (units - 1))
    parts = [correction * _compact(_unit_sums([scores, influence]), threads), shifts]
    if cross_fitted:
        assert scores.mean is not None
        own = correction * _compact(_unit_sums([scores]), threads)
        parts.append(own * np.sqrt(_fold_share(scores.mean, standard_errors(own))))
    return np.vstack(parts)


def _fold_share(estimates: Floats, errors: Floats) -> Floats:
    """How much of each feature's row variance to count again, because the folds share training rows.

    Row i's noise enters row k's score through the model, and row k's enters row i's. That doubles the part of
    the variance that comes from fitting noise, which for a null feature is all of it. For a feature with signal
    that part is taken to be no larger than it typically is among those with none.
    """
    quiet = errors[(estimates < 3 * errors) & (errors > 0)]
    if not len(quiet):
        return np.zeros(len(errors))
    unit = quiet.max()
    typical = unit * np.sqrt(np.mean(np.square(quiet / unit)))
    return np.square(typical / np.maximum(errors, typical))
