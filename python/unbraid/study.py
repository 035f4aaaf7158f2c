"""One call's inputs, read and checked, and the models fitted to them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unbraid.arrays import Floats, Indices, generator, seed_for, spaced
from unbraid.crossfit import Fold, plan_folds
from unbraid.evaluators import Evaluator, PredictEvaluator, choose_evaluator, predict_cells
from unbraid.limits import map_row_limit
from unbraid.losses import Kernel, Loss
from unbraid.maps.base import MapData, Rows
from unbraid.models import Model
from unbraid.objective import Objective, build_objective
from unbraid.options import positions_of
from unbraid.outcomes import read_clusters, read_outcome, read_weights
from unbraid.perturbation import Perturbation
from unbraid.tables import Table
from unbraid.tally import Design

_PROBE_ROWS = 64


@dataclass(frozen=True)
class FittedFold:
    model: Model
    evaluator: Evaluator
    probe: Floats  # predictions on a few of the fold's rows
    why_predict: str | None


@dataclass(frozen=True)
class Study:
    table: Table
    y: np.ndarray | None
    weights: Floats
    weighted: bool
    folds: list[Fold]
    design: Design
    adjusters: Indices
    seed: int

    @classmethod
    def read(
        cls,
        table: Table,
        y: Any,
        sample_weight: Any,
        clusters: Any,
        model: Model,
        loss: Loss | None,
        cv: Any,
        adjust: Any,
        seed: int,
    ) -> "Study":
        survival = model.task == "risk" or (loss is not None and loss.outcome == "survival")
        y = None if y is None else read_outcome(y, len(table), survival)
        weights, clusters = read_weights(sample_weight, len(table)), read_clusters(clusters, len(table))
        folds = plan_folds(model, cv, table, y, clusters, seed)
        times = np.bincount(np.concatenate([fold.test for fold in folds]), minlength=len(table))
        cross_fitted = any(fold.train is not None and times[fold.train].any() for fold in folds)
        scored = np.where(times > 0, weights, 0)
        design = Design(scored / max(scored.sum(), 1e-300), times, clusters, cross_fitted)
        if len(np.unique(design.units(np.flatnonzero(scored)))) < 2:
            raise ValueError(
                "too few rows are scored: a standard error needs at least two rows or clusters with weight"
            )
        adjusters = np.sort(positions_of("adjust", [] if adjust is None else adjust, table.names))
        study = cls(table, y, weights, sample_weight is not None, folds, design, adjusters, seed)
        if not len(study.reported):
            raise ValueError("every column is adjusted for or fixed, so there is nothing to explain")
        return study

    @property
    def reported(self) -> Indices:
        return np.setdiff1d(np.flatnonzero(~self.table.fixed), self.adjusters)

    def rows(self, numbers: Indices, most: int | None = None) -> Rows:
        """These rows, or a random choice of at most `most`, with weights that sum to 1."""
        most = most or map_row_limit(len(self.table.names))
        weights = np.ones(len(numbers)) if numbers.max() >= len(self.table) else self.weights[numbers]
        chosen = np.flatnonzero(weights)
        if len(chosen) > most:
            chosen = np.sort(generator(self.seed, "rows").choice(chosen, most, replace=False))
        return Rows(numbers[chosen], self.table.cells(numbers[chosen]), weights[chosen]).normalised()

    def map_data(self, threads: int) -> MapData:
        table = self.table
        rows = self.rows(np.arange(len(table)) if table.map_rows is None else table.map_rows)
        varies = np.fmax.reduce(rows.cells) > np.fmin.reduce(rows.cells)
        frozen = self.reported[(~varies & (table.survey.highest > table.survey.lowest))[self.reported]]
        if table.map_rows is not None and len(frozen):
            raise ValueError(
                f"column {table.names[frozen[0]]!r} varies in X but not in data, so there is nothing to redraw it "
                "from; add rows to data, or leave data out"
            )
        units = np.unique(self.design.units(rows.numbers), return_inverse=True)[1]
        movable, adjusters = (
            self.reported[varies[self.reported]],
            self.adjusters[~table.fixed[self.adjusters]],
        )
        return MapData(
            rows,
            units,
            table.names,
            table.rules,
            table.survey.gaps,
            movable,
            adjusters[varies[adjusters]],
            len(table),
            self.seed,
            threads,
        )

    def fit_model(self, number: int, model: Model, loss: Loss | None, X: Any, threads: int) -> Model:
        """The model for a fold, given its training rows, predicting what the loss needs."""
        if (train := self.folds[number].train) is not None:
            assert self.y is not None
            weights = self.weights[train] / self.weights[train].mean() if self.weighted else None
            model = model.fit(X, self.y[train], weights, seed_for(self.seed, "model", number), threads)
        at_horizon = loss is not None and loss.outcome == "survival" and loss.kernel is not Kernel.COX
        return model.at_horizon(loss.parameter) if loss is not None and at_horizon else model

    def fit_fold(
        self, number: int, model: Model, loss: Loss | None, native: bool, batch_size: int | None, threads: int
    ) -> FittedFold:
        fold, table = self.folds[number], self.table
        X = None if fold.train is None else table.container.take(fold.train)
        model = self.fit_model(number, model, loss, X, threads)
        probe = table.cells(fold.test[spaced(len(fold.test), _PROBE_ROWS)])
        expected = predict_cells(model.probe, table, probe.copy())
        if not native or model.is_function:
            return FittedFold(model, PredictEvaluator(model, batch_size), expected, None)
        evaluator, why = choose_evaluator(model, table, probe, expected, batch_size)
        return FittedFold(model, evaluator, expected, why)

    def objective(self, loss: Loss | None, fitted: list[FittedFold], threads: int) -> Objective:
        def held_out_predictions() -> Floats:
            sums = np.zeros(len(self.table))
            for fold, fit in zip(self.folds, fitted, strict=True):
                still = Perturbation.still(self.table.cells(fold.test), self.table.rules)
                np.add.at(sums, fold.test, fit.evaluator(self.table, still, threads)[0][:, 0])
            return sums / np.maximum(self.design.times_scored, 1)

        probe = np.concatenate([fit.probe for fit in fitted])
        return build_objective(
            loss, self.y, fitted[0].model, probe, self.design.weights, held_out_predictions
        )

    def bounded(self) -> "Study":
        return replace(self, table=self.table.bounded())
