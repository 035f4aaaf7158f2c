"""What a batch of rows is reduced to. Each record adds to the next batch's."""

from dataclasses import dataclass

import numpy as np

from unbraid._utils.arrays import Additive, Floats
from unbraid.maps.error import Sensitivity


@dataclass(frozen=True)
class Response(Additive):
    """For each latent, how far its draws moved the predictions of some rows: all draws, and the small steps."""

    draws: int
    squared_change: Floats
    small_steps: Floats  # their total length
    small_squared_change: Floats

    @property
    def roughness(self) -> Floats:
        """The share of a full redraw's effect that is felt for each unit of a small step's length."""
        per_length = self.small_squared_change / np.maximum(self.small_steps, 1e-300)
        return per_length / np.maximum(self.squared_change / max(self.draws, 1), 1e-300)


@dataclass(frozen=True)
class Sums(Additive):
    """Weighted sums over the rows that one part has scored."""

    weight: float
    importance: Floats  # of each latent
    attribution: Floats  # the weights that share it out
    bin_scores: Floats  # latents x bins: scores by the donor's bin of the pool
    bin_weights: Floats
    sensitivity: Sensitivity
    response: Response


@dataclass(frozen=True)
class Rescoring(Additive):
    """How the scores of some rows changed when they were scored again. Arrays are (features, latents) x outputs."""

    weight: float
    change: Floats  # the sum of the weighted changes
    squares: Floats  # the sum of their squares


@dataclass(frozen=True)
class PartSums(Additive):
    scored: Sums
    redrawn: Rescoring  # with other draws, which shows the Monte Carlo error
    replicated: Rescoring  # with the same draws under a replicate of the map, which shows the map's error
