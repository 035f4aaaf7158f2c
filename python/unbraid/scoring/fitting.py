"""Fits the model in each fold, and finds how to evaluate and score it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbraid._utils.arrays import Floats, seed_for, spaced
from unbraid.evaluators import Evaluator, PredictEvaluator, choose_evaluator, predict_cells
from unbraid.losses import Loss
from unbraid.maps.perturbation import Perturbation
from unbraid.models import Model
from unbraid.scoring.dataset import Dataset
from unbraid.scoring.objective import Objective, build_objective

_PROBE_ROWS = 64


@dataclass(frozen=True)
class FittedFold:
    model: Model
    evaluator: Evaluator
    probe: Floats  # predictions on a few of the fold's rows
    why_predict: str | None


@dataclass(frozen=True)
class Fitter:
    """What every fit shares. A distributed run sends it to each worker once."""

    dataset: Dataset
    model: Model
    loss: Loss | None
    native: bool  # whether to try the native evaluators
    batch_size: int | None

    def fit_model(self, number: int, X: Any, threads: int) -> Model:
        """The model for a fold, given its training rows, predicting what the loss needs."""
        dataset, model, loss = self.dataset, self.model, self.loss
        if (train := dataset.folds[number].train) is not None:
            assert dataset.outcome is not None
            weights = dataset.weights[train] / dataset.weights[train].mean() if dataset.weighted else None
            seed = seed_for(dataset.seed, "model", number)
            model = model.fit(X, dataset.outcome.take(train), weights, seed, threads)
        return model if loss is None or loss.horizon is None else model.at_horizon(loss.horizon)

    def fit_fold(self, number: int, threads: int) -> FittedFold:
        fold, table = self.dataset.folds[number], self.dataset.table
        X = None if fold.train is None else table.container.take(fold.train)
        model = self.fit_model(number, X, threads)
        probe = table.cells(fold.test[spaced(len(fold.test), _PROBE_ROWS)])
        expected = predict_cells(model.probe, table, probe.copy())
        if not self.native or model.is_function:
            return FittedFold(model, PredictEvaluator(model, self.batch_size), expected, None)
        evaluator, why = choose_evaluator(model, table, probe, expected, self.batch_size)
        return FittedFold(model, evaluator, expected, why)

    def objective(self, fitted: list[FittedFold], threads: int) -> Objective:
        dataset, table = self.dataset, self.dataset.table

        def held_out_predictions() -> Floats:
            sums = np.zeros(len(table))
            for fold, fit in zip(dataset.folds, fitted, strict=True):
                still = Perturbation.still(table.cells(fold.test), table.rules)
                np.add.at(sums, fold.test, fit.evaluator(table, still, threads)[0][:, 0])
            return sums / np.maximum(dataset.design.times_scored, 1)

        probe, weights = np.concatenate([fit.probe for fit in fitted]), dataset.design.weights
        model = fitted[0].model
        objective = build_objective(self.loss, dataset.outcome, model, probe, weights, held_out_predictions)
        objective.checked(fitted[0].probe)
        return objective
