"""Gathers the batches' scores, and turns them into estimates with error rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unbraid._core import core
from unbraid.arrays import Floats, Indices, ranges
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
    def __init__(self, job: Job, design: Design) -> None:
        self.job, self.design = job, design
        self.of_latents, self.of_features = (
            np.zeros((len(job.table), len(job.table.names))) for _ in range(2)
        )
        self.sums: list[dict[str, Floats]] = [{} for _ in job.resamplings]

    def add(self, batch: Batch, scores: Scores) -> None:
        columns = self.job.resamplings[batch.resampling].sampler.part.layout.columns
        whole = np.array_equal(columns, np.arange(self.of_latents.shape[1]))
        where = batch.numbers if whole else np.ix_(batch.numbers, columns)
        times = self.design.times_scored[batch.numbers, None]
        self.of_latents[where] += scores.of_latents / times
        self.of_features[where] += scores.of_features / times
        sums = self.sums[batch.resampling]
        for name, value in scores.sums.items():
            sums[name] = sums[name] + value if name in sums else value

    def _scored_parts(self) -> list[tuple[int, Part, dict[str, Floats]]]:
        pairs = enumerate(zip(self.job.resamplings, self.sums, strict=True))
        return [
            (at, resampling.sampler.part, sums)
            for at, (resampling, sums) in pairs
            if sums and sums["share"] > 0
        ]

    def estimates(self, kept: Indices, threads: int) -> tuple[Estimates, Estimates]:
        """Those of the features and of the latents, for the `kept` columns."""
        numbers, influences = self._influences(threads)
        rows = np.flatnonzero(self.design.times_scored)
        weights = self.design.weights[rows]
        floor, leaked = self._leaks()
        both = []
        for scores, influence in zip((self.of_features, self.of_latents), influences, strict=True):
            if len(kept) < scores.shape[1] or len(rows) < len(scores):
                scores, influence = scores[np.ix_(rows, kept)], influence[:, kept]
            mean = np.einsum("i,ij->j", weights, scores)
            errors = error_rows(
                Terms(scores, self.design.units(rows), weights, mean),
                Terms(influence, self.design.units(numbers), np.ones(len(numbers))),
                floor[None, kept],
                leaked[kept],
                self.design.cross_fitted,
                threads,
            )
            both.append(Estimates(scores, mean, errors))
        return both[0], both[1]

    def _influences(self, threads: int) -> tuple[Indices, tuple[Floats, Floats]]:
        """The rows behind the maps and pools, and their weighted influence on the features and latents."""
        parts = self._scored_parts()
        pools = [self.job.resamplings[at].sampler.pool for at, _, _ in parts]
        every = [part.data.rows.numbers for _, part, _ in parts] + [pool.numbers for pool in pools]
        numbers = np.unique(np.concatenate([np.zeros(0, np.intp), *every]))
        on_features, on_latents = (np.zeros((len(numbers), self.of_latents.shape[1])) for _ in range(2))

        for (_, part, sums), pool in zip(parts, pools, strict=True):
            terms = {
                "pool": (
                    pool.numbers,
                    pool.weights,
                    pool.influence(sums["bin_sums"], sums["bin_weights"]),
                    0.0,
                )
            }
            if (fitted := part.influence(sums, sums["importance"], threads)) is not None:
                shared = terms.pop("pool")[2] if np.array_equal(pool.numbers, part.data.rows.numbers) else 0.0
                terms["map"] = (part.data.rows.numbers, part.data.rows.weights, fitted[0] + shared, fitted[1])
            for rows, weights, influence, through_weights in terms.values():
                attributed = _attributed(part, sums, influence, threads)
                where = np.ix_(np.searchsorted(numbers, rows), part.layout.columns)
                for total, values in (
                    (on_features, attributed + through_weights),
                    (on_latents, part.latent_scores(influence, attributed)),
                ):
                    total[where] += weights[:, None] * (values - np.einsum("i,ij->j", weights, values))
        return numbers, (on_features, on_latents)

    def _leaks(self) -> tuple[Floats, Floats]:
        """Noise in a map passes about 1/m of each latent's importance to each other one in its block.

        Returns what each column gains, and the share that it loses.
        """
        floor, leaked = np.zeros((2, self.of_latents.shape[1]))
        total = 0.0
        for _, part, sums in self._scored_parts():
            importance = sums["importance"][None]
            positive = np.maximum(
                part.latent_scores(importance, _attributed(part, sums, importance, 1))[0], 0
            )
            block_of = part.layout.block_of
            floor[part.layout.columns] += np.bincount(block_of, positive)[block_of] / part.data.size
            total += positive.sum()
            others = np.diff(part.layout.block_starts)[block_of] - part.layout.widths
            leaked[part.layout.columns] += sums["share"] * np.minimum(others / part.data.size, 0.5)
        return floor + _ROUNDING_FLOOR * total, leaked

    def monte_carlo_errors(self) -> Floats:
        variance = np.zeros(self.of_latents.shape[1])
        for _, part, sums in self._scored_parts():
            variance[part.layout.columns] += sums.get("monte_carlo", 0)
        # A row that several folds score has the same draws in each, so their errors add up in step.
        return np.sqrt(variance * (self.design.weights @ self.design.times_scored))

    def mean_weights(self) -> sparse.csr_array:
        """Features x latents, for the parts whose latents belong to columns."""
        width = self.of_latents.shape[1]
        weights = sparse.csr_array((width, width))
        for _, part, sums in self._scored_parts():
            reach, columns = part.reach, part.layout.columns
            if reach.latents == len(columns):
                places = np.repeat(np.arange(width), reach.count), columns[ranges(reach.first, reach.count)]
                weights += sparse.csr_array((sums["weights"], places), shape=weights.shape)
        return weights


def _attributed(part: Part, sums: dict[str, Floats], values: Floats, threads: int) -> Floats:
    """Values for the latents, passed to the part's columns by the mean weights."""
    return core.attribute(part.reach, (sums["weights"] / sums["share"])[None], values, threads)[
        :, part.layout.columns
    ]
