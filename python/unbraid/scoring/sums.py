"""What a batch of rows is reduced to. Each record adds to the next batch's."""

from dataclasses import dataclass

from unbraid._utils.arrays import Additive, Floats
from unbraid.maps.error import Sensitivity


@dataclass(frozen=True)
class SmallSteps(Additive):
    """For each latent, weighted sums over the short draws of some rows. They show a model's jumps."""

    length: Floats
    score: Floats


@dataclass(frozen=True)
class Sums(Additive):
    """Weighted sums over the rows that one part has scored."""

    weight: float
    importance: Floats  # of each latent
    attribution: Floats  # the weights that share it out
    bin_scores: Floats  # latents x bins: scores by the donor's bin of the pool
    bin_weights: Floats
    sensitivity: Sensitivity
    small_steps: SmallSteps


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
