"""The two statistics that judge a map, and their spread by chance. Rows of one unit are never compared."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from unbraid._core import core
from unbraid._utils.arrays import Floats, Indices, generator, spaced, starts_of
from unbraid.maps.links import Terms
from unbraid.maps.standardise import moments, scaled

_PAIRS_WITHIN = 20_000
_WIDTH_ROWS = 300


def standardised(values: Floats) -> Floats:
    """A gap becomes 0."""
    return np.nan_to_num(scaled(values, *moments(values, np.ones(len(values)))))


def squared_dcor(values: Floats, units: Indices, threads: int) -> Floats:
    """The bias-corrected squared distance correlation of each pair of columns."""
    squared, sizes = core.distance_correlations(values, threads), np.bincount(units)
    if sizes.max() == 1:
        return squared
    # The statistic is a mean over pairs of rows, so the part of those within a unit can be taken out.
    rng, pairs = generator(0, "pairs"), sizes * (sizes - 1.0)
    unit = rng.choice(len(sizes), _PAIRS_WITHIN, p=pairs / pairs.sum())
    first = rng.integers(sizes[unit])
    second = (first + rng.integers(1, sizes[unit])) % sizes[unit]
    rows = np.argsort(units, kind="stable")[starts_of(sizes)[unit] + np.array([first, second])]
    distances = _centred_distances(standardised(values), *rows)
    within = distances.T @ distances * (pairs.sum() / (len(units) * (len(units) - 1)) / _PAIRS_WITHIN)
    left = np.sqrt(np.maximum(1 - np.diag(within), 0.1))
    squared = np.clip((squared - within) / np.outer(left, left), -1, 1)
    np.fill_diagonal(squared, np.ptp(values, axis=0) > 0)
    return squared


def _centred_distances(values: Floats, first: Indices, second: Indices) -> Floats:
    """Doubly centred distances between these pairs of rows, scaled to a mean square of 1 over all pairs."""
    count, order = len(values), np.argsort(values, axis=0)
    ordered, means = np.take_along_axis(values, order, 0), np.empty_like(values)
    sums = ordered * (2 * np.arange(1, count + 1) - count)[:, None] + ordered.sum(0) - 2 * ordered.cumsum(0)
    np.put_along_axis(means, order, sums / count, 0)
    mean = means.mean(axis=0)
    variance = 2 * values.var(axis=0) - 2 * np.square(means).mean(axis=0) + mean**2
    centred = np.abs(values[first] - values[second]) - means[first] - means[second] + mean
    return centred / np.sqrt(np.maximum(variance, 1e-12))


class Chance(NamedTuple):
    """The distance correlations of independent pairs. Their tail is taken to be that of a correlation."""

    variance: Floats  # of the correlation between the columns or between their sizes, whichever is larger
    jumps: Floats  # rare values coincide in jumps, which lengthen the tail

    @classmethod
    def of(cls, values: Floats, units: Indices, added_variance: float) -> "Chance":
        count, every = len(values), np.arange(values.shape[1])
        standard, weights = standardised(values), np.full(count, 1 / count)
        variance = np.zeros((len(every), len(every)))
        for shape in (standard, standardised(np.abs(standard))):
            rooted = (shape.T / np.sqrt(count)).astype(np.float32)
            terms = Terms(rooted, np.arange(len(every) + 1), np.ones(len(every)), weights, units)
            variance = np.maximum(variance, terms.variance(every[:, None], every))
        skewness = np.abs((standard * standard * standard).mean(axis=0))
        return cls(variance + added_variance, np.outer(skewness, skewness) * variance)

    def limit(self, level: float) -> Floats:
        """What each pair passes with this probability: the t test's limit, plus a Cornish-Fisher term."""
        squared = special.chdtri(1, level)
        freedom = np.maximum(1 / self.variance - 2.5, 1e-9)
        return np.sqrt(-np.expm1(-squared / freedom)) + self.jumps * max(squared - 1, 0) / 6


class Discrepancy(NamedTuple):
    squared: float
    deviation: float  # of `squared`, when the two samples have one distribution


def discrepancy(real: Floats, made: Floats, units: Indices) -> Discrepancy:
    """The unbiased squared MMD, under a Gaussian kernel as wide as the data's median distance."""
    scale = moments(real, np.ones(len(real)))
    real, made = (np.nan_to_num(scaled(values, *scale)) for values in (real, made))
    some = real[spaced(len(real), _WIDTH_ROWS)]
    distances, sizes = _squared_distances(some, some), np.bincount(units)
    apart = len(units) ** 2 - sizes @ sizes
    if not (apart and (distances > 1e-3).any()):
        return Discrepancy(0.0, 0.0)
    width = np.median(distances[distances > 1e-3])

    def kernel(left: Floats, right: Floats) -> Floats:
        return np.exp(_squared_distances(left, right) / -width)

    across = kernel(real, made)
    by_pair = kernel(real, real) + kernel(made, made) - across - across.T
    if sizes.max() > 1:
        members = sparse.csr_array((np.ones(len(units)), (units, np.arange(len(units)))))
        by_pair = members @ (members @ by_pair).T
    np.fill_diagonal(by_pair, 0)
    total, squares = by_pair.sum(), np.square(by_pair).sum()
    return Discrepancy(float(total / apart), float(np.sqrt(2 * squares) / apart))


def _squared_distances(left: Floats, right: Floats) -> Floats:
    one = np.column_stack([-2 * left, np.square(left).sum(axis=1), np.ones(len(left))])
    other = np.column_stack([right, np.ones(len(right)), np.square(right).sum(axis=1)])
    return one @ other.T
