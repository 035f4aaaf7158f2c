"""How strongly pairs of columns go together, whether they hold numbers or labels."""

import itertools

import numpy as np
import pandas as pd
from scipy.stats import contingency

from unbraid._utils.arrays import Flags, Floats


def associations(values: Floats, unordered: Flags) -> Floats:
    """Pearson's r, or with an `unordered` column the correlation ratio, or with two Cramér's V.

    Each pair uses the rows where both are present. It is NaN if either is then constant.
    """
    scaled = values / np.fmax(np.fmax.reduce(np.abs(values)), 1e-300)
    matrix = pd.DataFrame(scaled).corr().to_numpy(copy=True)
    for first, second in itertools.combinations(range(len(matrix)), 2):
        if not (unordered[first] or unordered[second]) or np.isnan(matrix[first, second]):
            continue
        both = scaled[:, [first, second] if unordered[first] else [second, first]]
        levels, other = both[~np.isnan(both).any(axis=1)].T
        if unordered[first] and unordered[second]:
            strength = contingency.association(contingency.crosstab(levels, other).count)
        else:
            strength = _correlation_ratio(levels, other)
        matrix[first, second] = matrix[second, first] = strength
    return matrix


def _correlation_ratio(levels: Floats, values: Floats) -> float:
    codes = np.unique(levels, return_inverse=True)[1]
    means = np.bincount(codes, values) / np.bincount(codes)
    return float(means[codes].std() / values.std())
