"""A loss, an outcome and a kind of prediction, checked against each other and ready to evaluate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from unbraid._core import core
from unbraid._utils.arrays import Floats, Indices, all_whole
from unbraid.data.outcomes import SURVIVAL, as_survival
from unbraid.losses import LOSSES, Kernel, Loss
from unbraid.models import Model
from unbraid.scoring.survival import baseline_hazards, censoring_weights

_ROUNDING = 1e-5


@dataclass(frozen=True)
class Objective:
    loss: Loss
    targets: np.ndarray | None  # None: each row's own prediction
    scales: Floats | None = None

    @property
    def smallest_probability(self) -> float:
        return self.loss.parameter if self.loss.kernel is Kernel.LOG else 0.0

    def checked(self, predictions: Floats) -> Floats:
        """Predictions (outputs along axis 1) that suit the loss, with two classes reduced to the second."""
        name, outcome = self.loss.name, self.loss.outcome
        if outcome == "classes" or (outcome == "survival" and self.loss.kernel is not Kernel.COX):
            if not are_probabilities(predictions):
                raise ValueError(
                    f"loss {name!r} needs probabilities, but the model's predictions lie outside 0 to 1 or do not "
                    "sum to 1; if they are logits, apply a sigmoid or softmax, or else choose another loss"
                )
            return predictions[:, 1:] if predictions.shape[1] == 2 else predictions
        if self.loss.kernel is Kernel.POISSON and predictions.min() < 0:
            raise ValueError(f"loss {name!r} needs predicted means that are not negative")
        return predictions

    def evaluate(self, row_ids: Indices, own: Floats, points: Floats, threads: int) -> tuple[Floats, Floats]:
        """The loss at `points` (rows x outputs x points), and its derivative in each output."""
        targets = own if self.targets is None else self.targets[row_ids]
        if not isinstance(self.loss.kernel, Kernel):
            return _evaluate_function(self.loss.kernel, targets, points)
        scales = np.ones(len(own)) if self.scales is None else self.scales[row_ids]
        return core.evaluate_loss(self.loss.kernel, self.loss.parameter, targets, scales, points, threads)


def _evaluate_function(
    loss: Callable[[Any, Any], Any], targets: np.ndarray, points: Floats
) -> tuple[Floats, Floats]:
    rows, outputs, count = points.shape
    y = np.repeat(targets[:, 0] if targets.shape[1:] == (1,) else targets, count, axis=0)

    def at(values: Floats) -> Floats:
        predictions = values.transpose(0, 2, 1).reshape(-1, outputs)
        losses = np.asarray(loss(y, predictions[:, 0] if outputs == 1 else predictions), dtype=np.float64)
        if losses.size != len(y):
            raise ValueError(
                f"the loss must return one value for each row: {len(y)}, not shape {losses.shape}"
            )
        return losses.reshape(rows, count)

    # Wide secants that stay within the row's predictions: the loss may have jumps, or a limited domain.
    slopes = np.zeros_like(points)
    for output in range(outputs if count > 1 else 0):
        own = points[:, output]
        lowest, highest = own.min(axis=1, keepdims=True), own.max(axis=1, keepdims=True)
        above, below = points.copy(), points.copy()
        above[:, output] = np.minimum(own + (highest - lowest) / 20, highest)
        below[:, output] = np.maximum(own - (highest - lowest) / 20, lowest)
        width = above[:, output] - below[:, output]
        slopes[:, output] = (at(above) - at(below)) / np.where(width > 0, width, np.inf)
    return at(points), slopes


def are_probabilities(predictions: Floats) -> bool:
    in_range = predictions.min() >= -_ROUNDING and predictions.max() <= 1 + _ROUNDING
    return bool(in_range and (predictions.shape[1] == 1 or np.abs(predictions.sum(axis=1) - 1).max() < 1e-3))


def _automatic_loss(y: np.ndarray | None, model: Model, probe: Floats) -> Loss:
    if y is not None and y.dtype == SURVIVAL:
        return LOSSES["cox"]
    if model.task in ("probability", "label"):
        return LOSSES["log_loss" if model.task == "probability" else "zero_one"]
    if model.task == "unknown" and y is not None and y.ndim == 1:
        soft = are_probabilities(probe) and not np.isin(probe, (0, 1)).all()
        if y.dtype.kind not in "fiub" or probe.shape[1] > 1 or (soft and len(np.unique(y)) == 2):
            return LOSSES["log_loss"]
    return LOSSES["squared_error"]


def build_objective(
    loss: Loss | None,
    y: np.ndarray | None,
    model: Model,
    probe: Floats,
    weights: Floats,
    held_out_predictions: Callable[[], Floats],
) -> Objective:
    """`probe` holds the model's predictions on some rows. `weights` is zero for a row that is not scored."""
    outputs = probe.shape[1]
    if y is not None and y.shape[1:] == (2,) and outputs == 1 and np.isin(y[:, 1], (0, 1)).all():
        y = as_survival(y)
    loss = loss or _automatic_loss(y, model, probe)
    is_survival = y is not None and y.dtype == SURVIVAL
    if callable(loss.kernel):
        return Objective(loss, y)
    if is_survival != (loss.outcome == "survival"):
        if is_survival:
            raise ValueError(
                f"loss {loss.name!r} ignores censoring; for a (time, event) outcome use 'cox' or SurvivalBrier"
            )
        raise ValueError(f"loss {loss.name!r} needs a survival outcome: y as (time, event)")
    if y is not None and is_survival:
        if outputs != 1:
            raise ValueError(
                f"a survival loss needs one prediction for each row, but the model gives {outputs}"
            )
        if loss.kernel is Kernel.COX:
            scales = np.zeros(len(y))
            scored = weights > 0
            scales[scored] = baseline_hazards(y[scored], held_out_predictions()[scored], weights[scored])
            return Objective(loss, y["event"][:, None].astype(np.float64), scales)
        survived = (y["time"] > loss.parameter)[:, None].astype(np.float64)
        return Objective(
            loss, survived, np.where(weights > 0, censoring_weights(y, loss.parameter, weights), 0)
        )

    if model.task != "probability" and outputs == 1 and y is not None and y.dtype.kind in "fiub":
        hard = np.isin(probe, y).all()
        if hard and loss.kernel is Kernel.ZERO_ONE and model.task != "label":
            return Objective(Loss(loss.name, np.not_equal), y)
    if loss.kernel is Kernel.LOG and model.task != "probability" and all_whole(probe):
        raise ValueError(
            "log loss needs probabilities, but the model gives hard labels; pass its predict_proba, or use "
            "loss='zero_one'"
        )
    if y is None:
        return Objective(loss, None)
    if loss.outcome == "classes" or model.task in ("probability", "label"):
        return Objective(loss, _class_targets(y, model.classes, outputs))
    if y.dtype.kind not in "fiub":
        raise ValueError(f"loss {loss.name!r} needs a numeric y, but y holds labels such as {y.flat[0]!r}")
    targets = y.reshape(len(y), -1).astype(np.float64)
    if targets.shape[1] != outputs:
        raise ValueError(
            f"y has {targets.shape[1]} columns, but the model gives {outputs} outputs for each row"
        )
    if loss.kernel is Kernel.POISSON and targets.min() < 0:
        raise ValueError("the Poisson deviance needs counts, but y has negative values")
    return Objective(loss, targets)


def _class_targets(y: np.ndarray, classes: np.ndarray | None, outputs: int) -> Floats:
    """y as class probabilities; for two classes, those of the second in sorted order."""
    count, numeric = max(outputs, 2), y.dtype.kind in "fiub"
    if y.ndim == 2:
        if not (numeric and y.shape[1] == outputs and are_probabilities(y.astype(np.float64))):
            raise ValueError(
                f"y must be class labels, or {outputs} indicator columns, but its shape is {y.shape}"
            )
        return y[:, int(outputs == 2) :].astype(np.float64)
    present, codes = np.unique(y, return_inverse=True)
    if classes is None:
        if numeric and count == 2 and present[0] >= 0 and present[-1] <= 1:  # flags, or proportions
            return y[:, None].astype(np.float64)
        classes = np.arange(count) if numeric and np.isin(present, np.arange(count)).all() else present
        if len(classes) != count:
            raise ValueError(f"y has {len(present)} classes, but the model gives probabilities for {count}")
    matches = present[:, None].astype(object) == classes.astype(object)
    if not matches.any(axis=1).all():
        label = present.tolist()[matches.any(axis=1).argmin()]
        raise ValueError(f"y holds the label {label!r}, but the model's classes are {classes.tolist()}")
    return matches[codes, int(count == 2) :].astype(np.float64)
