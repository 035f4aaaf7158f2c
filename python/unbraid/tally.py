"""Gathers the batches' scores, and turns them into estimates with error rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from unbraid.arrays import Floats, Indices
from unbraid.draws import Pool
from unbraid.inference import Estimates
from unbraid.maps.base import Part
from unbraid.scoring import Batch, Job, Scores
from unbraid.variance import Terms, error_rows

# Rounding in a model's own arithmetic must not pass for importance.
_ROUNDING_FLOOR = 1e-8


@dataclass(frozen=True)
class Design:
    """How the rows of X were sampled and scored."""

    weights: Floats  # zero for a row that no fold scores; they sum to 1
    times_scored: Indices
    clusters: Indices | None
    cross_fitted: bool

    def units(self, numbers: Indices) -> Indices:
        """The independent unit of each row. A row of `data` is a unit of its own."""
        if self.clusters is None:
            return numbers
        total = len(self.clusters)
        return np.where(numbers < total, self.clusters[np.minimum(numbers, total - 1)], numbers)


class Tally:
    """Scores are kept for the features (position 0) and for their latents (position 1)."""

    def __init__(self, job: Job, design: Design, width: int) -> None:
        self.job, self.design, self.width = job, design, width
        self.row_scores = [np.zeros((len(job.table), width)) for _ in range(2)]
        self.sums: list[dict[str, Floats]] = [{} for _ in job.resamplings]

    def add(self, batch: Batch, scores: Scores) -> None:
        where = self._places(batch.numbers, self.job.resamplings[batch.resampling].sampler.part)
        times = self.design.times_scored[batch.numbers, None]
        for total, values in zip(self.row_scores, (scores.of_features, scores.of_latents), strict=True):
            total[where] += values / times
        sums = self.sums[batch.resampling]
        for name, value in scores.sums.items():
            sums[name] = sums[name] + value if name in sums else value

    def _places(self, rows: Indices, part: Part) -> Any:
        return rows if np.array_equal(part.outputs, np.arange(self.width)) else np.ix_(rows, part.outputs)

    def _scored(self) -> list[tuple[Part, Pool, dict[str, Floats]]]:
        samplers = (resampling.sampler for resampling in self.job.resamplings)
        return [
            (s.part, s.pool, sums)
            for s, sums in zip(samplers, self.sums, strict=True)
            if sums and sums["share"] > 0
        ]

    def estimates(self, kept: Indices, threads: int) -> list[Estimates]:
        """Those of the features and of the latents, for the `kept` outputs."""
        numbers, influences = self._influences(threads)
        rows = np.flatnonzero(self.design.times_scored)
        weights = self.design.weights[rows]
        floor, leaked = self._leaks()
        both = []
        for scores, influence, noise in zip(self.row_scores, influences, self._map_noise(), strict=True):
            if len(kept) < self.width or len(rows) < len(scores):
                scores, influence = scores[np.ix_(rows, kept)], influence[:, kept]
            mean = np.einsum("i,ij->j", weights, scores)
            errors = error_rows(
                Terms(scores, self.design.units(rows), weights, mean),
                Terms(influence, self.design.units(numbers), np.ones(len(numbers))),
                np.vstack([floor, noise])[:, kept],
                leaked[kept],
                self.design.cross_fitted,
                threads,
            )
            both.append(Estimates(scores, mean, errors))
        return both

    def _influences(self, threads: int) -> tuple[Indices, Floats]:
        """The rows behind the maps and pools, and their weighted influence on the estimates."""
        scored = [entry for entry in self._scored() if entry[0].resamples]
        every = [part.data.rows.numbers for part, _, _ in scored] + [pool.numbers for _, pool, _ in scored]
        numbers = np.unique(np.concatenate([np.zeros(0, np.intp), *every]))
        totals = np.zeros((2, len(numbers), self.width))

        for part, pool, sums in scored:
            terms = [
                (
                    pool.numbers,
                    pool.weights,
                    pool.influence(sums["bin_sums"], sums["bin_weights"]),
                    np.zeros(1),
                )
            ]
            if (fitted := part.influence(sums, threads)) is not None:
                rows = part.data.rows
                as_donors = terms.pop()[2] if np.array_equal(pool.numbers, rows.numbers) else 0
                terms.append((rows.numbers, rows.weights, fitted[0] + as_donors, fitted[1]))
            spread = np.sqrt(part.dilution(sums["importance"]))
            for own, weights, influence, through_weights in terms:
                on_features, on_latents = part.attribute(_mean_weights(sums), influence, threads)
                where = self._places(np.searchsorted(numbers, own), part)
                on_latents = on_latents if part.per_column else on_latents + through_weights
                for total, values in zip(totals, (on_features + through_weights, on_latents), strict=True):
                    total[where] += np.outer(weights, spread) * (
                        values - np.einsum("i,ij->j", weights, values)
                    )
        return numbers, totals

    def _leaks(self) -> tuple[Floats, Floats]:
        """The floor under each standard error, and the share of each estimate that may be missing."""
        scored = self._scored()
        total = sum(np.maximum(sums["importance"], 0).sum() for _, _, sums in scored)
        floor, leaked = np.full(self.width, _ROUNDING_FLOOR * total), np.zeros(self.width)
        for part, _, sums in scored:
            gained, lost = part.leaks(sums["importance"], total)
            floor[part.outputs] += gained
            leaked[part.outputs] += sums["share"] * lost
        # A mean of n squares is uncertain by over 1/sqrt(n) of itself, however mild this sample's tails.
        unit_weights = np.bincount(
            self.design.units(np.arange(len(self.design.weights))), self.design.weights
        )
        return floor, np.hypot(leaked, np.linalg.norm(unit_weights))

    def _map_noise(self) -> Floats:
        """Error rows from the disagreement of learned maps: a jackknife over the rows that each left out."""
        rivals = [(part, sums) for part, _, sums in self._scored() if sums.get("rival_share", 0) > 0]
        changes, chance = np.zeros((2, 2, len(rivals), self.width))
        for at, (part, sums) in enumerate(rivals):
            changes[:, at, part.outputs] = sums["rival_change"] / sums["rival_share"]
            chance[:, at, part.outputs] = sums["rival_noise"] / sums["rival_share"] ** 2
        # Part of each disagreement is chance in the few rows that it was measured on.
        seen = np.square(changes).sum(axis=1, keepdims=True)
        real = np.maximum(1 - chance.sum(axis=1, keepdims=True) / np.maximum(seen, 1e-300), 0)
        return changes * np.sqrt(real / 2) * (len(rivals) - 1) / max(len(rivals), 1)

    def monte_carlo_errors(self) -> Floats:
        variance = np.zeros(self.width)
        for part, _, sums in self._scored():
            variance[part.outputs] += sums.get("monte_carlo", 0)
        # A row that several folds score has the same draws in each, so their errors add up in step.
        return np.sqrt(variance * (self.design.weights @ self.design.times_scored))

    def mean_weights(self) -> sparse.csr_array:
        """Features x latents."""
        weights = sparse.csr_array((self.width, self.width))
        for part, _, sums in self._scored():
            if (places := part.weight_places()) is not None:
                weights += sparse.csr_array((sums["weights"], places), shape=weights.shape)
        return weights


def _mean_weights(sums: dict[str, Floats]) -> Floats:
    return (sums["weights"] / sums["share"])[None]
