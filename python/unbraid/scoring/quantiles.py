"""The error of the quantile functions, from how the row scores vary with each column's normal score."""

import numpy as np
from scipy import sparse

from unbraid._utils.arrays import Floats, Indices
from unbraid.inference import terms
from unbraid.maps.data import Rows
from unbraid.maps.error import RankEffects
from unbraid.scoring.draws import BINS, bin_of


def through_quantiles(
    effects: RankEffects, scored: Rows, row_scores: Floats, outputs: Indices, fitted_on: Rows
) -> Floats:
    """The influence of each row behind the map on each latent's importance.

    `row_scores` has those of the latents in every row of X, of which `scored` are some.
    """
    count, latents = len(effects.columns), np.flatnonzero(effects.factors.any(axis=0))
    in_bin = _incidence(scored, effects.columns)
    mass = (scored.weights @ in_bin).reshape(count, BINS)
    weighted = row_scores[np.ix_(scored.row_ids, outputs[latents])] * scored.weights[:, None]
    means = (in_bin.T @ weighted).reshape(count, BINS, -1) / np.maximum(mass, 1e-300)[..., None]
    means -= weighted.sum(axis=0)
    positions = np.nan_to_num(scored.positions[:, effects.columns]) * scored.weights[:, None]
    centres = np.bincount(in_bin.indices, positions.ravel(), count * BINS).reshape(count, BINS) / np.maximum(
        mass, 1e-300
    )
    by_bin = terms.quantile_influence(
        mass / np.maximum(mass.sum(axis=1, keepdims=True), 1e-300), centres, means
    )
    # A bin that no scored row falls in tells nothing.
    by_bin *= (mass > 0)[..., None] * effects.factors[:, None, latents]
    influence = np.zeros((len(fitted_on), len(outputs)))
    in_bin = in_bin if fitted_on is scored else _incidence(fitted_on, effects.columns)
    influence[:, latents] = in_bin @ by_bin.reshape(count * BINS, -1)
    return influence


def _incidence(rows: Rows, columns: Indices) -> sparse.csr_array:
    """Rows x (column, bin). A missing cell is in no bin."""
    positions = rows.positions[:, columns]
    places = bin_of(np.nan_to_num(positions)) + BINS * np.arange(len(columns))
    entries = 1.0 - np.isnan(positions).ravel(), places.ravel(), len(columns) * np.arange(len(rows) + 1)
    return sparse.csr_array(entries, shape=(len(rows), len(columns) * BINS))
