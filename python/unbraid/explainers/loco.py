"""Leave one covariate out: refit the model without each feature."""

import itertools
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from unbraid._utils.arrays import Floats, Indices, generator, runs
from unbraid._utils.messages import Message
from unbraid._utils.progress import tracked
from unbraid._utils.tasks import spread_tasks
from unbraid.data.rules import ColumnRules
from unbraid.data.table import Table
from unbraid.evaluators import Evaluator, predict_cells
from unbraid.explainers.grouped import GroupedExplainer
from unbraid.maps.base import Assignment, FittedMap, MapData, Rows
from unbraid.maps.perturbation import Perturbation
from unbraid.maps.samplers import GroupPart
from unbraid.scoring.fitting import FittedFold, Fitter


class _LeftOut(GroupPart):
    """Moves nothing: its lanes differ in the model that predicts them."""

    resamples = False

    def encode(self, rows: Rows, threads: int) -> Floats:
        return np.zeros((len(rows), len(self.columns)))

    def perturb(
        self, rows: Rows, rules: ColumnRules, latents: Floats, steps: Floats, threads: int
    ) -> tuple[Perturbation, Floats]:
        return replace(Perturbation.still(rows.cells, rules), row_ids=rows.row_ids), np.ones(
            (1, len(self.groups))
        )


@dataclass(frozen=True)
class _Refits:
    """The full model, with the reduced models' predictions for a fold as its lanes."""

    full: Evaluator
    test: Indices
    reduced: Floats  # rows x outputs x groups
    name: str = "predict"

    def __call__(self, table: Table, moves: Perturbation, threads: int) -> tuple[Floats, Floats]:
        own, moved = self.full(table, moves, threads)
        return own, moved if moves.row_ids is None else self.reduced[
            np.searchsorted(self.test, moves.row_ids), ..., None
        ]


def _predict_without(fitter: Fitter, task: tuple[int, Indices], threads: int) -> Floats:
    """The columns stay, emptied of information, because a pipeline or formula asks for them by name."""
    dataset, (number, columns) = fitter.dataset, task
    fold, table = dataset.folds[number], dataset.table
    assert fold.train is not None
    train, test = table.cells(fold.train), table.cells(fold.test)
    if fitter.model.takes_constants:
        train[:, columns] = test[:, columns] = np.nan_to_num(np.fmin.reduce(train[:, columns]))
    else:
        rng = generator(dataset.seed, "left out", number)
        test[:, columns] = rng.choice(train[:, columns], len(test))
        train[:, columns] = rng.permutation(train[:, columns])
    return predict_cells(fitter.fit_model(number, table.rebuild(train), threads).predict, table, test)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LOCOExplainer(GroupedExplainer):
    """Is a feature needed, given the rest? Refits the model without it in each fold, in parallel.

    It takes the options of `unbraid.explainers.grouped.GroupedExplainer`, except those that concern draws.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from unbraid.datasets import linear_blocks
    >>> study = linear_blocks(1000, d=3, random_state=0)
    >>> LOCOExplainer(LinearRegression())(study.X, study.y).conf_int().reject_null.tolist()
    [True, True, False]
    """

    method: str = "loco"
    nsamples: int | None = 1
    methods: ClassVar[tuple[str, ...]] = ("loco",)
    meaning: ClassVar[str] = Message(
        "A score is the loss that returns when the model is refitted without a feature. It is zero for a "
        "feature that the others can replace, so two near-copies of a driver both score about zero. To "
        "ask which features carry signal, use {OTExplainer}."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nsamples != 1 or self.sampling_method != "resample" or self.data is not None:
            raise ValueError(
                Message("{LOCOExplainer} draws nothing, so it takes no nsamples, sampling_method or {data}")
            )

    def _fit_folds(self, fitter: Fitter, data: MapData) -> list[FittedFold]:
        folds = fitter.dataset.folds
        if folds[0].train is None:
            raise ValueError(
                Message(
                    "{LOCOExplainer} refits the model, so it needs y and {an estimator}, and cannot use cv='prefit'"
                )
            )
        # Each row is predicted once, which costs less than reading the model.
        fitted = super()._fit_folds(replace(fitter, native=False), data)
        if not (targets := self._targets(data.names, data.movable)[0]):
            return fitted
        tasks = list(itertools.product(range(len(folds)), targets.values()))
        workers = data.threads if fitter.model.portable else 1
        alone = replace(fitter, model=fitter.model.on_one_thread())
        refits = spread_tasks(_predict_without, alone, tasks, workers, min(fit.seconds for fit in fitted))
        predictions = list(tracked(refits, len(tasks), "Refitting", self.progress))
        return [
            replace(fit, evaluator=_Refits(fit.evaluator, fold.test, np.stack(predictions[own], axis=2)))
            for fold, fit, own in zip(folds, fitted, runs(len(tasks), len(targets)), strict=True)
        ]

    def _fit_map(self, data: MapData) -> FittedMap:
        targets, names = self._targets(data.names, data.movable)
        donor = data.subset(np.arange(1))  # nothing is drawn, so one row is pool enough
        return FittedMap([Assignment(_LeftOut(targets, donor))] if targets else [], group_names=names)
