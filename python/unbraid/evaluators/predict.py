"""The model's own `predict`, on whole counterfactual rows in bounded batches."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from unbraid._core import core
from unbraid.arrays import Floats, runs
from unbraid.models import Model
from unbraid.perturbation import Perturbation
from unbraid.tables import Table

_BATCH_CELLS = 1 << 21


class BadPrediction(ValueError):
    """The model failed on counterfactual rows, though it can predict the real ones."""


class Evaluator(Protocol):
    @property
    def name(self) -> str: ...

    def __call__(self, table: Table, moves: Perturbation, threads: int) -> tuple[Floats, Floats]:
        """Predictions at the base rows (rows x outputs) and in each lane (rows x outputs x latents x draws)."""


def predict_cells(predict: Callable[[Any], Any], table: Table, cells: Floats) -> Floats:
    """Finite predictions, rows x outputs."""
    returned = predict(table.rebuild(cells))
    try:
        predictions = np.asarray(returned, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"the model must return numbers, such as class probabilities, not labels: {error}"
        ) from error
    if predictions.ndim not in (1, 2) or len(predictions) != len(cells) or predictions.size == 0:
        raise ValueError(
            f"the model returned shape {predictions.shape} for {len(cells)} rows; expected one row each"
        )
    if not np.isfinite(predictions).all():
        hint = " (X has missing values: does the model accept them?)" if table.survey.gaps.any() else ""
        raise ValueError(f"the model returned NaN or infinite predictions{hint}")
    return predictions.reshape(len(cells), -1)


class PredictEvaluator:
    name = "predict"

    def __init__(self, model: Model, batch_size: int | None) -> None:
        self.model, self.batch_size = model, batch_size

    def __call__(self, table: Table, moves: Perturbation, threads: int) -> tuple[Floats, Floats]:
        rows, columns = moves.base.shape
        latents, draws = moves.reach.latents, moves.draws
        batch = self.batch_size or max(_BATCH_CELLS // columns, 256)
        # The model may write to what it is given.
        own = np.concatenate(
            [predict_cells(self.model.predict, table, moves.base[run].copy()) for run in runs(rows, batch)]
        )
        moved = np.empty((rows, own.shape[1], latents, draws))
        for run in runs(rows if latents else 0, batch // max(latents * draws, 1)):
            for some in runs(latents, batch // draws):
                count, width = run.stop - run.start, some.stop - some.start
                cells = core.expand(moves, run.start, count, some.start, width, threads)
                try:
                    with np.errstate(invalid="ignore", divide="ignore"):  # the NaN itself is reported
                        predictions = predict_cells(self.model.predict, table, cells)
                except Exception as error:  # splines and formulas each fail in their own way
                    raise BadPrediction(f"on counterfactual rows, {error}") from error
                moved[run, :, some] = predictions.reshape(count, width, draws, -1).transpose(0, 3, 1, 2)
        return own, moved
