"""Adds up the batches' scores."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from unbraid._utils.arrays import Floats, Indices
from unbraid.data.design import Design
from unbraid.maps.base import Part
from unbraid.scoring.draws import Pool
from unbraid.scoring.loop import Batch, Job, Scores


@dataclass(frozen=True)
class PartTotal:
    """One part's weighted sums over the rows that it has served, as `score_batch` names them."""

    part: Part
    pool: Pool
    sums: dict[str, Floats] = field(default_factory=dict)


class Tally:
    """Row scores are kept for the features (position 0) and for their latents (position 1)."""

    def __init__(self, job: Job, design: Design, width: int) -> None:
        self.design, self.width = design, width
        self.row_scores = [np.zeros((len(job.table), width)) for _ in range(2)]
        self._totals = [PartTotal(each.sampler.part, each.sampler.pool) for each in job.resamplings]

    def add(self, batch: Batch, scores: Scores) -> None:
        total, times = self._totals[batch.resampling], self.design.times_scored[batch.row_ids, None]
        where = self.places(batch.row_ids, total.part)
        for kept, values in zip(self.row_scores, (scores.of_features, scores.of_latents), strict=True):
            kept[where] += values / times
        for name, value in scores.sums.items():
            total.sums[name] = total.sums.get(name, 0) + value

    def places(self, rows: Indices, part: Part) -> Any:
        """An index of these rows and the part's outputs. Whole rows are much the quicker."""
        return rows if np.array_equal(part.outputs, np.arange(self.width)) else np.ix_(rows, part.outputs)

    @property
    def totals(self) -> list[PartTotal]:
        """Those of the parts that have served some weight."""
        return [total for total in self._totals if total.sums.get("share", 0) > 0]

    def monte_carlo_errors(self) -> Floats:
        variance = np.zeros(self.width)
        for total in self.totals:
            variance[total.part.outputs] += total.sums.get("monte_carlo", 0)
        # A row that several folds score has the same draws in each, so their errors add up in step.
        return np.sqrt(variance * (self.design.weights @ self.design.times_scored))

    def mean_weights(self, kept: Indices) -> sparse.csr_array:
        """Features x latents, for the `kept` outputs."""
        entries = [(np.zeros(0), np.zeros(0, np.intp), np.zeros(0, np.intp))]
        for total in self.totals:
            if (places := total.part.weight_places()) is not None:
                entries.append((total.sums["weights"], *places))
        values, *outputs = map(np.concatenate, zip(*entries, strict=True))
        stored = values != 0
        positions = tuple(np.searchsorted(kept, each[stored]) for each in outputs)
        return sparse.csr_array((values[stored], positions), shape=(len(kept), len(kept)))
