"""Puts the terms together: from row scores and their sources of error to estimates with a covariance."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from unbraid._utils.arrays import Floats, sums_by
from unbraid.inference import terms
from unbraid.inference.covariance import RowErrors, cluster_robust, standard_errors
from unbraid.inference.intervals import Estimates


@dataclass(frozen=True)
class MapErrors:
    """What a map and its draws add to the error of some estimates."""

    influence: RowErrors  # of the rows behind the map and its pool
    leak: Floats  # a bound on what each estimate gains from others through the map's noise
    lost_share: Floats  # the share of each that it may lose
    jackknife: Floats  # error rows
    # The standard error that each part of `influence` would give by itself, by the name of its term.
    sizes: Mapping[str, Floats] = field(default_factory=dict)
    jumps: Floats | float = 0.0  # the least error that the map's noise can have under this model's jumps
    cut_allowance: Floats | float = 0.0
    long_tails: bool = False  # whether draws never go beyond the observed values

    @classmethod
    def none(cls, width: int) -> "MapErrors":
        rows, zeros = np.zeros((0, width)), np.zeros(width)
        return cls(RowErrors(rows, np.zeros(0, np.intp), np.zeros(0), zeros), zeros, zeros, rows)


def estimate(
    scores: RowErrors, mapped: MapErrors, total: float, cross_fitted: bool, threads: int
) -> Estimates:
    """`total` is the importance of all latents that have some."""
    sampling, skewness = cluster_robust([scores, mapped.influence], threads)
    plain_se, widening = standard_errors(sampling), 1 + terms.skewness_allowance(skewness)
    unit_weights = sums_by(scores.units, scores.weights)
    small_sample = terms.small_sample_error(scores.mean, plain_se * widening, mapped.lost_share, unit_weights)
    floor = terms.rounding_floor(total) + mapped.leak
    # Part of what jumps pass on may already be in the sampling error.
    floor = np.hypot(
        floor, mapped.jumps * np.sqrt(1 - np.minimum(plain_se / np.maximum(mapped.jumps, 1e-300), 1) ** 2)
    )
    added = {
        "leak": floor[None],
        "learned_map": mapped.jackknife,
        "small_sample": -small_sample[None],
        "cross_fitting": sampling[:0],
    }
    if cross_fitted:
        added["cross_fitting"] = terms.cross_fitting_errors(scores.mean, cluster_robust([scores], threads)[0])

    # A row's score and its influences are correlated, so their joint variance is split in proportion to their own.
    sizes = {"rows": scores.size, **mapped.sizes} if mapped.sizes else {"rows": plain_se}
    together = np.maximum(standard_errors(np.array(list(sizes.values()))), 1e-300)
    by_term = {name: plain_se * (size / together) for name, size in sizes.items()}
    by_term["skewness"] = plain_se * np.sqrt(widening**2 - 1)
    by_term |= {name: standard_errors(rows) for name, rows in added.items()}
    upper_allowance = mapped.cut_allowance + mapped.long_tails * plain_se * terms.tail_allowance(skewness)
    return Estimates(
        scores.values,
        scores.mean,
        np.vstack([sampling * widening, *added.values()]),
        by_term,
        upper_allowance,
    )
