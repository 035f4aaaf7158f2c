"""The one scoring loop: draw, perturb, predict, and reduce each batch to its sums at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from unbraid._core import core
from unbraid._utils.arrays import Floats, Indices, generator, runs
from unbraid.data.table import Table
from unbraid.evaluators import Evaluator
from unbraid.maps.base import Assignment, Part, Rows, Slopes
from unbraid.scoring.draws import BINS, Lattice, Pool
from unbraid.scoring.objective import Objective

_BATCH_NUMBERS = 1 << 19
_RIVAL_STRIDE = 3


@dataclass(frozen=True)
class Sampler:
    """A part with its pool and draws."""

    part: Part
    pool: Pool
    lattice: Lattice

    @classmethod
    def build(cls, part: Part, pool: Pool, draws: int, rows: int, seed: int, purpose: str) -> "Sampler":
        rng = generator(seed, purpose, part.outputs[0], part.reach.latents)
        return cls(part, pool, Lattice.random(part.reach.latents, draws, rows, rng))


@dataclass(frozen=True)
class Resampling:
    """An assignment's draws, and the second set that shows how much they matter."""

    assignment: Assignment
    sampler: Sampler
    redrawn: Sampler


@dataclass(frozen=True)
class Job:
    """What every batch shares. A distributed run sends it to each worker once."""

    table: Table
    objective: Objective
    averaged: bool  # the loss is taken at the mean prediction, as in SCPI
    shares: Floats  # each row's weight, divided among the folds that score it
    evaluators: list[Evaluator]  # for each fold
    resamplings: list[Resampling]

    @property
    def redraw_stride(self) -> int:
        """One row in this many is scored a second time, to measure the Monte Carlo error."""
        return max(20, int(np.count_nonzero(self.shares)) // 256)


@dataclass(frozen=True)
class Batch:
    fold: int
    resampling: int
    row_ids: Indices
    redrawn: Indices  # positions in `row_ids`


@dataclass(frozen=True)
class Scores:
    """Row scores for the part's outputs, and weighted sums over the rows."""

    of_features: Floats
    of_latents: Floats
    sums: dict[str, Floats]


def plan_batches(job: Job, tests: list[Indices], outputs: int) -> Iterator[Batch]:
    """Batches depend on the data's shape alone, so every sum has the same order on any number of workers."""
    stride = job.redraw_stride
    redrawn = np.zeros(len(job.table), dtype=bool)
    redrawn[np.flatnonzero(job.shares)[::stride]] = True
    for fold, test in enumerate(tests):
        for position, resampling in enumerate(job.resamplings):
            part, serves = resampling.assignment.part, resampling.assignment.serves
            draws = resampling.sampler.lattice.rate.shape[1]
            per_row = draws * max(part.numbers_per_draw(), part.reach.latents * outputs) + len(
                job.table.names
            )
            row_ids = test if serves is None else test[serves[test]]
            for run in runs(len(row_ids), int(np.clip(_BATCH_NUMBERS // per_row, 4, 4096))):
                yield Batch(fold, position, row_ids[run], np.flatnonzero(redrawn[row_ids[run]]))


def score_batch(job: Job, batch: Batch, threads: int) -> Scores:
    resampling, evaluator = job.resamplings[batch.resampling], job.evaluators[batch.fold]
    rows = Rows(batch.row_ids, job.table.cells(batch.row_ids), job.shares[batch.row_ids])
    scores = score_rows(job, evaluator, resampling.sampler, rows, threads)
    if len(batch.redrawn) and resampling.sampler.part.resamples:
        again = score_rows(job, evaluator, resampling.redrawn, rows[batch.redrawn], threads)
        change = rows.weights[batch.redrawn, None] * (again.of_features - scores.of_features[batch.redrawn])
        scores.sums["monte_carlo"] = job.redraw_stride * np.square(change).sum(axis=0) / 2
    if (rival := resampling.assignment.rival) is not None:
        # The same draws under the rival map, so that the two differ through the maps alone.
        sampler = replace(job.resamplings[rival].sampler, lattice=resampling.sampler.lattice)
        some = slice(None, None, _RIVAL_STRIDE)
        other = score_rows(job, evaluator, sampler, rows[some], threads)
        change = np.stack(
            [other.of_features - scores.of_features[some], other.of_latents - scores.of_latents[some]]
        )
        change *= rows.weights[some, None]
        scores.sums["rival_change"] = change.sum(axis=1)
        scores.sums["rival_noise"] = np.square(change).sum(axis=1)
        scores.sums["rival_share"] = rows.weights[some].sum(keepdims=True)
    return scores


def score_rows(job: Job, evaluator: Evaluator, sampler: Sampler, rows: Rows, threads: int) -> Scores:
    part, pool, objective = sampler.part, sampler.pool, job.objective
    latents = pool.latents_of(part, rows, threads)
    donors, steps = pool.draw(sampler.lattice, rows.row_ids, pool.origins(part, latents, threads), threads)
    moves, weights = part.perturb(rows, job.table.rules, latents, steps, threads)
    own, moved = map(objective.checked, evaluator(job.table, moves, threads))

    # Averaging the changes keeps a latent that moves nothing at exactly zero.
    points = own[..., None] + (moved - own[..., None, None]).mean(axis=3) if job.averaged else moved
    own_losses = objective.evaluate(rows.row_ids, own, own[..., None], threads)[0]
    losses, slopes = objective.evaluate(rows.row_ids, own, points.reshape(*own.shape, -1), threads)
    scores, gains, levers, tilts, bin_sums, bin_weights = core.reduce(
        job.averaged,
        objective.smallest_probability,
        own,
        moved,
        own_losses,
        losses,
        slopes,
        steps,
        part.latent_starts,
        donors,
        pool.bins,
        BINS,
        rows.weights,
        threads,
    )
    if not np.isfinite(scores).all():
        raise ValueError(
            f"loss {objective.loss.name!r} is NaN or infinite at some of the model's predictions"
        )

    sums = part.sensitivities(rows, latents, Slopes(gains, levers, tilts), threads)
    sums |= {
        "bin_sums": bin_sums,
        "bin_weights": bin_weights,
        "importance": np.einsum("i,ij->j", rows.weights, scores),
        "weights": weights[0] * rows.weights.sum()
        if len(weights) == 1
        else np.einsum("i,ij->j", rows.weights, weights),
        "share": rows.weights.sum(keepdims=True),
    }
    return Scores(*part.attribute(weights, scores, threads), sums)
