"""What fitting the model on the same sample adds to the error of the estimates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unbraid._utils.arrays import Floats
from unbraid.inference import terms
from unbraid.inference.covariance import RowErrors, beyond


@dataclass(frozen=True)
class Refitting:
    scores: RowErrors
    training: RowErrors  # each row's training scores
    by_fold: Floats  # the means of both in each fold that can be compared: 2 x folds x estimates
    left_in: float  # a fold's training rows for each of its test rows
    cross_fitted: bool  # whether the training rows are the scored rows
    averaged: bool  # whether the loss is that of a mean or reduced prediction, as in SCPI and LOCO
    noise: float  # sigma^2 / n in the loss's units, roughly
    thresholds: bool = False  # whether the learner has an L1 penalty

    def _size_from(self, scores: Floats, training: Floats) -> Floats:
        """The squared size of the fitted effect: (p - mean p)^2 under squared loss."""
        return scores - (1 + self.averaged) * training

    @cached_property
    def fitted_size(self) -> Floats:
        return self._size_from(self.scores.mean, self.training.mean)

    @cached_property
    def training_se(self) -> Floats:
        return self.training.size

    @cached_property
    def influence(self) -> RowErrors:
        """Each row's influence as a training row."""
        training, factor = self.training, np.ones(len(self.fitted_size))
        if self.averaged:
            factor = terms.shrinkage_factor(self.scores.mean, training.mean, self.training_se)
        elif self.cross_fitted:
            factor = terms.overfit_factor(self.scores.mean, self.fitted_size)
        if self.thresholds:
            factor = factor * terms.thresholding_factor(self.fitted_size + training.mean, self.fitted_size)
        return replace(training, values=training.values * factor, mean=training.mean * factor)

    def instability(self, counted: Floats) -> Floats:
        """Error rows for what the fold models' disagreement shows beyond the standard errors `counted`."""
        sizes = self._size_from(*self.by_fold)
        if len(sizes) < 2:
            return sizes[:0]
        by_row = self._size_from(self.scores.values, self.training.values)
        row_se = replace(self.scores, values=by_row, mean=self.fitted_size).size
        # Importance is linear in the fitted effect, so it changes by half as much as its squared size does.
        return beyond(terms.instability_errors(sizes / 2, row_se / 2, self.left_in), counted)

    def allowance(self, test_se: Floats, se: Floats) -> Floats:
        """What the upper side adds to the standard error."""
        growing = np.sqrt(np.maximum(se - test_se, 0)) * np.sqrt(se + test_se)
        own = self.averaged * terms.growth_allowance(self.scores.mean, test_se, test_se)
        provided = own + terms.growth_allowance(self.scores.mean, test_se, growing)
        return own + terms.overlooked_allowance(self.fitted_size, self.training_se, provided, self.noise)
