"""Signs that a fitted model's predictions do not mean what the loss takes them to mean."""

import warnings

import numpy as np
from scipy import stats

from unbraid._utils.arrays import Floats, Indices
from unbraid.data.outcomes import Outcome
from unbraid.losses import Kernel
from unbraid.scoring.objective import Objective

_Z = 4.0  # by chance once in 30,000 runs, for a model with no skill
_FOR_MEANS = (Kernel.SQUARED, Kernel.POISSON, Kernel.LOG)


def check_predictions(objective: Objective, outcome: Outcome, row_ids: Indices, predictions: Floats) -> None:
    """Warns if the predictions on these rows run against y, or miss its level by more than its spread."""
    kernel = objective.loss.kernel  # the Cox loss has a check of its own
    if objective.targets is None or callable(kernel) or kernel is Kernel.COX or predictions.shape[1] > 1:
        return
    predicted, y = predictions[:, 0], objective.targets[row_ids, 0]
    known = np.ones(len(y), dtype=bool) if objective.scales is None else objective.scales[row_ids] > 0
    predicted, y = predicted[known], y[known]
    if len(y) < 10 or not np.ptp(y):
        return
    if np.ptp(predicted) and stats.spearmanr(predicted, y).statistic * np.sqrt(len(y) - 1) < -_Z:
        causes = {
            "classes": "the other class's probability",
            "survival": "risk in place of survival",
        }
        _warn(f"they fall as y rises. Does it give {causes.get(outcome.kind, 'the opposite sign')}?")
    elif kernel in _FOR_MEANS:
        errors = predicted - y
        if abs(errors.mean()) > max(y.std(), _Z * errors.std() / np.sqrt(len(y))):
            _warn(
                f"their mean is {predicted.mean():.3g}, and that of y is {y.mean():.3g}. Was it fitted with an "
                "offset, or to y on another scale?"
            )


def _warn(sign: str) -> None:
    warnings.warn(f"the model's predictions are worse than a constant: {sign}", UserWarning, stacklevel=5)
