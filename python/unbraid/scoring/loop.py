"""The one scoring loop: draw, perturb, predict, and reduce each batch to its sums at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from unbraid._core import core
from unbraid._utils.arrays import Floats, Indices, runs
from unbraid.data.table import Table
from unbraid.evaluators import Evaluator
from unbraid.maps.data import Rows
from unbraid.maps.error import Slopes
from unbraid.maps.perturbation import Form
from unbraid.scoring.draws import BINS, Sampler
from unbraid.scoring.objective import Objective
from unbraid.scoring.sums import PartSums, Rescoring, Response, Sums

_BATCH_SIZE = 1 << 19  # doubles in a batch's largest array
_REPLICATE_STRIDE = 3
_RESPONSE_ROWS = 200
_SMALL_STEP = 0.25


@dataclass(frozen=True)
class Job:
    """What every batch shares. A distributed run sends it to each worker once."""

    table: Table
    objective: Objective
    averaged: bool  # the loss is taken at the mean prediction, as in SCPI
    weights: Floats  # each row's weight, divided among the folds that score it
    evaluators: list[Evaluator]  # for each fold
    samplers: list[Sampler]  # for each part of the map

    @property
    def redraw_stride(self) -> int:
        """One row in this many is scored a second time, to measure the Monte Carlo error."""
        return max(20, int(np.count_nonzero(self.weights)) // 256)


@dataclass(frozen=True)
class Batch:
    fold: int
    sampler: int
    row_ids: Indices
    redrawn: Indices  # positions in `row_ids`


def plan_batches(job: Job, tests: list[Indices], outputs: int) -> Iterator[Batch]:
    """Batches depend on the data's shape alone, so every sum has the same order on any number of workers."""
    redrawn = np.zeros(len(job.table), dtype=bool)
    redrawn[np.flatnonzero(job.weights)[:: job.redraw_stride]] = True
    for fold, test in enumerate(tests):
        for position, sampler in enumerate(job.samplers):
            part, held_out = sampler.assignment.part, sampler.assignment.held_out
            moves = (
                part.latent_starts[-1]
                if part.form is Form.LINES
                else job.table.rules.widths @ part.reach.count
            )
            per_row = sampler.draws * max(moves, part.reach.latents * outputs) + len(job.table.names)
            row_ids = test if held_out is None else test[held_out[test]]
            # A learned map has more to set up for each batch.
            size = _BATCH_SIZE * (1 if held_out is None else 4)
            for run in runs(len(row_ids), int(np.clip(size // per_row, 4, 4096))):
                yield Batch(fold, position, row_ids[run], np.flatnonzero(redrawn[row_ids[run]]))


def score_batch(job: Job, batch: Batch, threads: int) -> tuple[Floats, PartSums]:
    """Row scores, (features, latents) x rows x outputs, and their sums."""
    sampler, evaluator = job.samplers[batch.sampler], job.evaluators[batch.fold]
    cells, scale = job.table.cells(batch.row_ids), sampler.assignment.part.data.scale
    rows = Rows(batch.row_ids, cells, scale.positions(cells, threads), job.weights[batch.row_ids])
    scores, sums = _score_rows(job, evaluator, sampler, rows, threads)

    def rescored(other: Sampler, chosen: Indices) -> Rescoring:
        again = _score_rows(job, evaluator, other, rows[chosen], threads)[0] if len(chosen) else 0
        change = (again - scores[:, chosen]) * rows.weights[chosen, None]
        return Rescoring(rows.weights[chosen].sum(), change.sum(axis=1), np.square(change).sum(axis=1))

    redrawn = rescored(replace(sampler, lattice=sampler.second_lattice), batch.redrawn)
    if sampler.assignment.replicate is None:
        return scores, PartSums(sums, redrawn, rescored(sampler, np.arange(0)))
    replicate = replace(job.samplers[sampler.assignment.replicate], lattice=sampler.lattice)
    return scores, PartSums(sums, redrawn, rescored(replicate, np.arange(0, len(rows), _REPLICATE_STRIDE)))


def _score_rows(
    job: Job, evaluator: Evaluator, sampler: Sampler, rows: Rows, threads: int
) -> tuple[Floats, Sums]:
    part, pool, objective = sampler.assignment.part, sampler.pool, job.objective
    latents = pool.latents_of(part, rows, threads)
    donors, steps = pool.draw(sampler.lattice, rows.row_ids, pool.origins(part, latents, threads), threads)
    moves, attribution = part.perturb(rows, latents, steps, threads)
    own, moved = map(objective.checked, evaluator(job.table, moves, threads))

    # Averaging the changes keeps a latent that moves nothing at exactly zero.
    points = own[..., None] + (moved - own[..., None, None]).mean(axis=3) if job.averaged else moved
    losses, loss_slopes = objective.evaluate(rows.row_ids, own, points.reshape(*own.shape, -1), threads)
    scores, slopes, bin_scores, bin_weights = core.reduce(
        averaged=job.averaged,
        local=part.data.scale.ranked,
        smallest_probability=objective.smallest_probability,
        own=own,
        moved=moved,
        own_losses=objective.evaluate(rows.row_ids, own, own[..., None], threads)[0],
        losses=losses,
        loss_slopes=loss_slopes,
        steps=steps,
        latent_starts=part.latent_starts,
        donors=donors,
        donor_bins=pool.bins,
        bins=BINS,
        weights=rows.weights,
        threads=threads,
    )
    check_finite(scores, objective)

    shared = len(attribution) == 1
    sums = Sums(
        weight=rows.weights.sum(),
        importance=np.einsum("i,ij->j", rows.weights, scores),
        attribution=attribution[0] * rows.weights.sum()
        if shared
        else np.einsum("i,ij->j", rows.weights, attribution),
        bin_scores=bin_scores,
        bin_weights=bin_weights,
        sensitivity=part.sensitivity(rows, latents, Slopes(*slopes), threads),
        response=_response(job, rows, part.latent_starts, steps, own, moved),
    )
    of_features = part.attribution.to_outputs(attribution, scores, threads)
    return np.stack([of_features, scores if part.attribution.per_output else of_features]), sums


def _response(
    job: Job, rows: Rows, latent_starts: Indices, steps: Floats, own: Floats, moved: Floats
) -> Response:
    some = np.flatnonzero(rows.row_ids % max(1, len(job.table) // _RESPONSE_ROWS) == 0)
    lengths = np.abs(steps[some])
    if lengths.shape[1] > moved.shape[2]:
        lengths = np.add.reduceat(lengths, latent_starts[:-1], axis=1)
    change, small = moved[some] - own[some, :, None, None], lengths < _SMALL_STEP
    squares = np.einsum("ikjb,ikjb->ijb", change, change)
    by_latent = (each.sum(axis=0).sum(axis=1) for each in (squares, small * lengths, small * squares))
    return Response(len(some) * steps.shape[2], *by_latent)


def check_finite(scores: Floats, objective: Objective) -> None:
    if not np.isfinite(scores).all():
        raise ValueError(
            f"loss {objective.loss.name!r} is NaN or infinite at some of the model's predictions"
        )
