"""From a finished tally to estimates, with every source of error: rows, map, pool and the map's leaks."""

import numpy as np

from unbraid._utils.arrays import Floats, Indices
from unbraid.inference.intervals import Estimates
from unbraid.inference.variance import Terms, error_rows
from unbraid.maps.base import Rows
from unbraid.scoring.tally import PartTotal, Tally

# Rounding in a model's own arithmetic must not pass for importance.
_ROUNDING_FLOOR = 1e-8


def estimate(tally: Tally, kept: Indices, threads: int) -> list[Estimates]:
    """The estimates of the features and of the latents, for the `kept` outputs."""
    design = tally.design
    row_ids, influences = _influences(tally, threads)
    rows = np.flatnonzero(design.times_scored)
    weights = design.weights[rows]
    floor, leaked = _leaks(tally)
    both = []
    for scores, influence, noise in zip(tally.row_scores, influences, _map_noise(tally), strict=True):
        if len(kept) < tally.width or len(rows) < len(scores):
            scores, influence = scores[np.ix_(rows, kept)], influence[:, kept]
        mean = np.einsum("i,ij->j", weights, scores)
        errors = error_rows(
            Terms(scores, design.units(rows), weights, mean),
            Terms(influence, design.units(row_ids), np.ones(len(row_ids))),
            np.vstack([floor, noise])[:, kept],
            leaked[kept],
            design.cross_fitted,
            threads,
        )
        both.append(Estimates(scores, mean, errors))
    return both


def _influences(tally: Tally, threads: int) -> tuple[Indices, Floats]:
    """The rows behind the maps and pools, and their weighted influence on the features and on the latents."""
    totals = [total for total in tally.totals if total.part.resamples]
    every = [rows.row_ids for total in totals for rows in (total.part.data.rows, total.pool.rows)]
    row_ids = np.unique(np.concatenate([np.zeros(0, np.intp), *every]))
    influences = np.zeros((2, len(row_ids), tally.width))
    for total in totals:
        part, sums = total.part, total.sums
        spread = np.sqrt(part.dilution(sums["importance"]))
        mean_weights = (sums["weights"] / sums["share"])[None]
        for rows, on_importance, through_weights in _sources_of_influence(total, threads):
            on_features, on_latents = part.attribute(mean_weights, on_importance, threads)
            on_latents = on_latents if part.per_column else on_latents + through_weights
            where = tally.places(np.searchsorted(row_ids, rows.row_ids), part)
            for influence, values in zip(
                influences, (on_features + through_weights, on_latents), strict=True
            ):
                centred = values - np.einsum("i,ij->j", rows.weights, values)
                influence[where] += np.outer(rows.weights, spread) * centred
    return row_ids, influences


def _sources_of_influence(total: PartTotal, threads: int) -> list[tuple[Rows, Floats, Floats | float]]:
    """Rows, with their influence on each latent's importance and on each output's through the weights."""
    part, pool, sums = total.part, total.pool, total.sums
    as_donors = pool.influence(sums["bin_sums"], sums["bin_weights"])
    if (fitted := part.influence(sums, threads)) is None:
        return [(pool.rows, as_donors, 0.0)]
    if pool.rows is part.data.rows:
        return [(pool.rows, fitted[0] + as_donors, fitted[1])]
    return [(pool.rows, as_donors, 0.0), (part.data.rows, *fitted)]


def _leaks(tally: Tally) -> tuple[Floats, Floats]:
    """The floor under each standard error, and the share of each estimate that may be missing."""
    totals, design = tally.totals, tally.design
    overall = sum(np.maximum(total.sums["importance"], 0).sum() for total in totals)
    floor, leaked = np.full(tally.width, _ROUNDING_FLOOR * overall), np.zeros(tally.width)
    for total in totals:
        gained, lost = total.part.leaks(total.sums["importance"], overall)
        floor[total.part.outputs] += gained
        leaked[total.part.outputs] += total.sums["share"] * lost
    # A mean of n squares is uncertain by over 1/sqrt(n) of itself, however mild this sample's tails.
    unit_weights = np.bincount(design.units(np.arange(len(design.weights))), design.weights)
    return floor, np.hypot(leaked, np.linalg.norm(unit_weights))


def _map_noise(tally: Tally) -> Floats:
    """Error rows from the disagreement of learned maps: a jackknife over the rows that each left out."""
    rivals = [total for total in tally.totals if total.sums.get("rival_share", 0) > 0]
    changes, chance = np.zeros((2, 2, len(rivals), tally.width))
    for at, total in enumerate(rivals):
        changes[:, at, total.part.outputs] = total.sums["rival_change"] / total.sums["rival_share"]
        chance[:, at, total.part.outputs] = total.sums["rival_noise"] / total.sums["rival_share"] ** 2
    # Part of each disagreement is chance in the few rows that it was measured on.
    seen = np.square(changes).sum(axis=1, keepdims=True)
    real = np.maximum(1 - chance.sum(axis=1, keepdims=True) / np.maximum(seen, 1e-300), 0)
    return changes * np.sqrt(real / 2) * (len(rivals) - 1) / max(len(rivals), 1)
