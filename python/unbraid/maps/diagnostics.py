"""Checks that can fail: are the latents independent, and do independent latents decode to data like ours?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from unbraid._utils.arrays import Flags, Floats, Indices, spaced
from unbraid.maps.base import Assignment, Transport
from unbraid.maps.data import Rows
from unbraid.maps.dependence import Chance, Discrepancy, discrepancy, squared_dcor, standardised
from unbraid.maps.quality import DCOR_CUTS, MMD_CUTS, Diagnostics
from unbraid.maps.remedies import remedies
from unbraid.maps.standardise import adjustment
from unbraid.maps.ties import has_ties, simulated_trial
from unbraid.maps.trial import Encoded, Trial, encode

_LEVEL = 0.05  # the false discovery rate among pairs
_MMD_DEVIATIONS = 3
_RARE = 0.01
_MAX_COORDINATES = 160
_RESAMPLED_ROWS = 2000
_SCREENED_ROWS = 1000
_SOURCES = 32  # the most important coordinates, for which a wide table is searched for dependent ones


@dataclass(frozen=True, eq=False)
class MapCheck:
    """A bounded sample of what a map did, from which `diagnostics` can be computed later. Plain data."""

    names: tuple[str, ...]
    trial: Trial
    at_stake: Flags
    block_of: Indices
    covariates: Floats
    screened_pairs: int  # of coordinates, in the search of a wide table
    map_variance: float  # what a map fitted on other rows adds to that of a correlation
    remedies: dict[int, tuple[str, ...]]  # for each block with importance at stake
    threads: int

    @classmethod
    def of(
        cls,
        assignments: list[Assignment],
        explainer: str,
        rows: Rows,
        units: Indices,
        importance: Floats,
        se: Floats,
    ) -> "MapCheck | None":
        """`units` has the cluster of each row. `importance` and `se` are for each column of the table."""
        transports = [each for each in assignments if isinstance(each.part, Transport)]
        if not transports:
            return None
        data, block_of = transports[0].part.data, np.full(len(importance), -1)
        if np.ptp(rows.weights):
            chosen = _in_proportion(rows.weights)
            rows, units = rows[chosen], units[chosen]
        encoded = encode(transports, rows, data.threads)
        own = [each for each in encoded if each.part.per_column]
        for each in own:
            layout = each.part.layout
            block_of[layout.columns] = layout.columns[layout.reach.first[layout.columns]]
        at_stake = (importance > 2 * se) | (importance > max(importance.max(), 0) / 10)
        columns, screened_pairs = _checked_columns(
            own, np.flatnonzero(block_of >= 0), importance, at_stake, len(rows)
        )
        covariates = [each.latents for each in encoded if not each.part.per_column]
        covariates += [projection(rows)[:, :_SOURCES] for projection in adjustment(data)]
        apart = assignments[0].held_out is None and not np.isin(rows.row_ids, data.rows.row_ids).all()
        return cls(
            tuple(data.names[column] for column in columns),
            Trial.of(encoded, rows, np.unique(units, return_inverse=True)[1], columns, data.threads),
            at_stake[columns],
            block_of[columns],
            np.hstack([np.zeros((len(rows), 0)), *covariates]),
            screened_pairs,
            apart / data.size,
            {
                int(block): remedies(np.flatnonzero(block_of == block), data, explainer)
                for block in np.unique(block_of[columns[at_stake[columns]]])
            },
            data.threads,
        )

    def diagnostics(self) -> Diagnostics:
        trial, every = self.trial, self.trial.layout.columns
        simulate = cache(partial(simulated_trial, trial, self.block_of, self.covariates, self.threads))
        reference = simulate if has_ties(trial) else None
        squared = squared_dcor(trial.latents, trial.units, self.threads)
        dcor, excess = self._by_feature(squared), self._by_feature(self._excess(squared, reference))
        worst, judged = _largest_pair(dcor), _largest_pair(excess) if excess.any() else ()
        doubted = every[excess.max(axis=1) >= DCOR_CUTS.good]
        doubted = doubted[np.argsort(-excess.max(axis=1)[doubted], kind="stable")]

        mmd_of = _discrepancies(trial, self.threads)
        mmd = max(mmd_of(columns).squared for columns in (tuple(every), worst) if columns)
        concerned, excess_mmd = tuple(np.union1d(every[self.at_stake], doubted)), 0.0
        for columns in filter(None, (concerned, judged)):
            left = mmd_of(columns).squared - _MMD_DEVIATIONS * mmd_of(columns).deviation
            if left > excess_mmd and reference:
                left -= max(_discrepancies(reference(), self.threads)(columns).squared, 0)
            excess_mmd = max(excess_mmd, left)

        return Diagnostics(
            median_dcor=float(np.median(dcor[np.triu_indices(len(every), 1)])) if worst else 0.0,
            max_dcor=float(dcor[worst]) if worst else 0.0,
            worst_pair=(self.names[worst[0]], self.names[worst[1]]) if worst else None,
            mmd=max(mmd, 0.0) ** 0.5,
            independence=DCOR_CUTS.label(excess.max()),
            fidelity=MMD_CUTS.label(excess_mmd**0.5),
            pair_features=self.names,
            pair_dcor=dcor,
            excess_dcor=float(excess.max()),
            excess_mmd=excess_mmd**0.5,
            in_doubt=tuple(self.names[column] for column in doubted),
            under_credited=tuple(self.names[column] for column in doubted[~self.at_stake[doubted]]),
            remedies=self._remedies(judged, dcor[judged]) if len(doubted) else (),
        )

    def _remedies(self, pair: tuple[int, ...], dcor: Floats) -> tuple[str, ...]:
        first, second = (
            standardised(self.trial.latents[:, self.trial.coordinates_of(np.array([each]))]) for each in pair
        )
        blocks = self.block_of[list(pair)].tolist()
        # A plain correlation between blocks, as past a wide table's limit on their size, is cut by every map.
        if blocks[0] != blocks[1] and np.abs(first.T @ second).max() / len(first) > dcor:
            return ()
        return min((self.remedies[block] for block in blocks if block in self.remedies), key=len)

    def _excess(self, squared: Floats, reference: Callable[[], Trial] | None) -> Floats:
        """For pairs of coordinates with importance at stake, the part that neither chance nor ties explain."""
        trial, owner = self.trial, self.trial.layout.latent_of
        counted = (self.at_stake[owner, None] | self.at_stake[owner]) & (owner[:, None] != owner)
        # A few missing cells hold next to none of their column's credit.
        gappy = np.flatnonzero(trial.scale.rules.scores_missing)
        rare = trial.layout.latent_starts[gappy[np.isnan(trial.cells[:, gappy]).mean(axis=0) < _RARE] + 1] - 1
        counted[rare] = counted[:, rare] = False
        dcor, by_ties = counted * np.sqrt(np.maximum(squared, 0)), np.zeros_like(squared)
        chance = Chance.of(trial.latents, trial.units, self.map_variance)
        family = int(counted.sum()) // 2 + self.screened_pairs
        suspects = np.flatnonzero((dcor > _chance_limit(dcor, chance, family)).any(axis=0))
        if len(suspects) and reference:
            simulated = squared_dcor(reference().latents[:, suspects], reference().units, self.threads)
            by_ties[np.ix_(suspects, suspects)] = np.sqrt(np.maximum(simulated, 0))
        return dcor**2 - (by_ties + _chance_limit(dcor - by_ties, chance, family)) ** 2

    def _by_feature(self, squared: Floats) -> Floats:
        """The root for each pair of features: for factors, the largest over their coordinates."""
        starts = self.trial.layout.latent_starts[:-1]
        largest = np.maximum.reduceat(np.maximum.reduceat(squared, starts, axis=0), starts, axis=1)
        return np.sqrt(np.maximum(largest, 0))


def _chance_limit(dcor: Floats, chance: Chance, family: int) -> Floats:
    """Benjamini and Hochberg's limit for each pair of a symmetric matrix, as part of a `family` of tests."""
    passed = family = max(family, 1)
    while True:
        limit = chance.limit(_LEVEL * passed / family)
        still = max(int(np.triu(dcor > limit).sum()), 1)
        if still >= passed:
            return limit
        passed = still


def _checked_columns(
    encoded: list[Encoded], columns: Indices, importance: Floats, at_stake: Flags, rows: int
) -> tuple[Indices, int]:
    """All that fit, or else the most important and those that depend most on them; and the pairs screened."""
    widths = encoded[0].part.data.rules.widths
    if (left_out := int(widths[columns].sum()) - _MAX_COORDINATES) <= 0:
        return columns, 0
    ranked = columns[np.argsort(-importance[columns], kind="stable")]
    sources = _leading(ranked[at_stake[ranked]] if at_stake.any() else ranked, widths, _SOURCES, 1)
    partners = columns[np.argsort(-_dependence_on(sources, encoded, rows)[columns], kind="stable")]
    ranked = np.concatenate([_leading(ranked, widths, _MAX_COORDINATES * 3 // 4, 1), partners])
    ranked = ranked[np.sort(np.unique(ranked, return_index=True)[1])]
    return np.sort(_leading(ranked, widths, _MAX_COORDINATES, 2)), left_out * int(widths[sources].sum())


def _in_proportion(weights: Floats) -> Indices:
    """Rows repeated in proportion to their weights, so that they can count equally."""
    count = min(_RESAMPLED_ROWS, 4 * len(weights))
    return np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count * weights.sum())


def _leading(columns: Indices, widths: Indices, coordinates: int, at_least: int) -> Indices:
    return columns[
        : max(at_least, int(np.searchsorted(np.cumsum(widths[columns]), coordinates, side="right")))
    ]


def _dependence_on(sources: Indices, encoded: list[Encoded], rows: int) -> Floats:
    """A quick screen: for each column, the largest correlation of its latent, or its size, with a source's."""
    widths, screened = encoded[0].part.data.rules.widths, spaced(rows, _SCREENED_ROWS)
    owner, firsts = np.repeat(np.arange(len(widths)), widths), np.cumsum(widths) - widths
    shapes = np.zeros((2, len(owner), len(screened)), np.float32)
    for each in encoded:
        layout = each.part.layout
        _, here, there = np.intersect1d(screened, each.used, assume_unique=True, return_indices=True)
        places = (firsts[layout.columns] - layout.latent_starts[:-1])[layout.latent_of] + np.arange(
            layout.width
        )
        shapes[0][np.ix_(places, here)] = each.latents[there].T
    np.abs(shapes[0], out=shapes[1])
    shapes -= shapes.mean(axis=2, keepdims=True)
    shapes /= np.maximum(np.sqrt(np.einsum("scr,scr->sc", shapes, shapes)), 1e-3)[..., None]
    own = np.isin(owner, sources)
    correlations = np.abs(shapes @ shapes[:, own].reshape(-1, len(screened)).T).max(axis=(0, 2))
    return np.maximum.reduceat(correlations, firsts)


def _largest_pair(values: Floats) -> tuple[int, ...]:
    pairs = np.triu_indices(len(values), 1)
    return tuple(int(side[values[pairs].argmax()]) for side in pairs) if len(values) > 1 else ()


def _discrepancies(trial: Trial, threads: int) -> Callable[[tuple[int, ...]], Discrepancy]:
    real, rebuilt, units = trial.real_and_rebuilt(threads)

    @cache
    def over(columns: tuple[int, ...]) -> Discrepancy:
        own = trial.coordinates_of(np.array(columns))
        return discrepancy(real[:, own], rebuilt[:, own], units)

    return over
