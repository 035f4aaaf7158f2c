"""What ties alone leave: Gaussian OT tried on rows from a Gaussian copula, with a table's values and correlations.

No deterministic map makes the latents of correlated flags, factors or zero-inflated columns independent.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from unbraid._utils.arrays import Floats, Indices, generator
from unbraid.data.rules import ColumnRules, Kind
from unbraid.maps.base import Assignment
from unbraid.maps.blocks import members
from unbraid.maps.data import MapData, Rows
from unbraid.maps.dependence import standardised
from unbraid.maps.gaussian import GaussianPart
from unbraid.maps.layout import Layout
from unbraid.maps.scale import Scale
from unbraid.maps.standardise import adjustment
from unbraid.maps.trial import Trial, encode

_ROWS = 4000
_ROUNDS = 10
_COMMON = 0.03  # the share of the units at which one value counts as a tie


def has_ties(trial: Trial) -> bool:
    cells = np.sort(trial.cells[np.unique(trial.units, return_index=True)[1]], axis=0)
    apart, rules = max(int(_COMMON * len(cells)), 2), trial.scale.rules
    return bool((rules.discrete | rules.scores_missing).any() or (cells[apart:] == cells[:-apart]).any())


def simulated_trial(trial: Trial, block_of: Indices, covariates: Floats, threads: int) -> Trial:
    """Given the covariates, the simulated columns are dependent only within their blocks."""
    columns, added = trial.layout.columns, covariates.shape[1]
    rules, cells = _with_real_columns(trial.scale.rules, added), np.hstack([trial.cells, covariates])
    scale = Scale.of_ranks(rules, cells, np.full(len(cells), 1 / len(cells)), threads)
    copula = _Copula(scale, cells, threads)

    target, given = copula.correlation(cells), slice(trial.layout.width, None)
    explained = target[:, given] @ np.linalg.pinv(target[given, given]) @ target[given]
    block = np.append(block_of[trial.layout.latent_of], np.full(added, -1))
    cells = copula.sample(np.where(block[:, None] == block, target, explained))

    every = np.arange(_ROWS)
    rows = Rows(every, cells, scale.positions(cells, threads), np.full(_ROWS, 1 / _ROWS))
    data = MapData(
        rows=rows,
        units=every,
        names=[""] * cells.shape[1],
        scale=scale,
        has_missing=np.isnan(cells.sum(axis=0)),
        movable=columns,
        adjusters=len(columns) + np.arange(added),
        explained_rows=_ROWS,
        seed=0,
        threads=threads,
    )
    part = GaussianPart(members(block_of, columns), data, adjustment(data))
    return Trial.of(encode([Assignment(part)], rows, threads), rows, every, columns, threads)


class _Copula:
    """Each coordinate has a normal variable. An ordered column takes its quantile, and a factor the largest."""

    def __init__(self, scale: Scale, cells: Floats, threads: int) -> None:
        self.scale, self.threads, self.sorted = scale, threads, np.sort(cells, axis=0)
        self.layout = Layout([np.arange(cells.shape[1])], scale.rules)
        self.present = np.count_nonzero(~np.isnan(cells), axis=0)
        self.shares = self._means(cells)
        self.offsets = special.ndtri(np.clip(self.shares, 1e-9, 1 - 1e-9))  # of the indicators
        rng = generator(0, "ties")
        self.normals = rng.standard_normal((_ROWS, self.layout.width))
        self.unscored_gaps = (
            np.isnan(cells)[rng.integers(len(cells), size=_ROWS)] & ~scale.rules.scores_missing
        )

    def _coordinates(self, cells: Floats) -> Floats:
        return self.layout.coordinates(self.scale.positions(cells, self.threads))

    def _means(self, cells: Floats) -> Floats:
        return np.nan_to_num(self.layout.coordinates(cells)).mean(axis=0).clip(0, 1)

    def correlation(self, cells: Floats) -> Floats:
        standard = standardised(self._coordinates(cells))
        return standard.T @ standard / len(cells)

    def sample(self, target: Floats) -> Floats:
        """Ties weaken a correlation, so that of the normals is raised until the cells have the target's."""
        correlation, levels = target.copy(), self.layout.nominal[self.layout.latent_of]
        for _ in range(_ROUNDS):
            np.fill_diagonal(correlation, 1)
            variances, vectors = np.linalg.eigh(correlation)
            root = (vectors * np.sqrt(np.maximum(variances, 0))) @ vectors.T
            root /= np.linalg.norm(root, axis=0)
            cells = self._cells(self.normals @ root)
            correlation = root.T @ root + 1.5 * (target - self.correlation(cells))
            if levels.any():
                ratios = (self.shares + 1 / _ROWS) / (self._means(cells) + 1 / _ROWS)
                self.offsets[levels] += 0.4 * np.log(ratios[levels])
        return cells

    def _cells(self, normals: Floats) -> Floats:
        layout, rules, starts = self.layout, self.scale.rules, self.layout.latent_starts
        places = (special.ndtr(normals[:, starts[:-1]]) * self.present).astype(np.intp)
        cells = np.take_along_axis(self.sorted, np.minimum(places, self.present - 1), 0)
        raised = normals + self.offsets
        cells[rules.scores_missing & (raised[:, starts[1:] - 1] > 0)] = np.nan
        for column in np.flatnonzero(layout.nominal):
            level = raised[:, starts[column] : starts[column + 1]].argmax(axis=1)
            cells[:, column] = np.where(level < rules.level_counts[column], level, np.nan)
        cells[self.unscored_gaps] = np.nan
        return cells


def _with_real_columns(rules: ColumnRules, count: int) -> ColumnRules:
    return replace(
        rules,
        kinds=np.pad(rules.kinds, (0, count), constant_values=Kind.REAL),
        lower=np.pad(rules.lower, (0, count), constant_values=-np.inf),
        upper=np.pad(rules.upper, (0, count), constant_values=np.inf),
        level_starts=np.pad(rules.level_starts, (0, count), mode="edge"),
        scores_missing=np.pad(rules.scores_missing, (0, count)),
    )
