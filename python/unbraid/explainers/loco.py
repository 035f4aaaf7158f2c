"""Leave one covariate out: refit the model without each feature."""

import itertools
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import sparse

from unbraid._utils.arrays import Floats, Indices, generator, runs
from unbraid._utils.messages import Message
from unbraid._utils.progress import tracked
from unbraid._utils.tasks import spread_tasks
from unbraid.evaluators import predict_cells
from unbraid.explainers.assembly import Findings
from unbraid.explainers.grouped import GroupedExplainer
from unbraid.inference.variance import MapErrors, estimate
from unbraid.maps.base import FittedMap
from unbraid.maps.data import MapData
from unbraid.scoring.estimation import scored_rows
from unbraid.scoring.fitting import FittedFold, Fitter
from unbraid.scoring.loop import check_finite
from unbraid.scoring.objective import Objective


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

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from unbraid.datasets import linear_blocks
    >>> study = linear_blocks(1000, d=3, random_state=0)
    >>> LOCOExplainer(LinearRegression())(study.X, study.y).conf_int().reject_null.tolist()
    [True, True, False]
    """

    method: str = "loco"
    methods: ClassVar[tuple[str, ...]] = ("loco",)
    unused_options: ClassVar[tuple[str, ...]] = (
        "data",
        "method",
        "nsamples",
        "sampling_method",
        "marginals",
        "missing",
    )
    meaning: ClassVar[str] = Message(
        "A score is the loss that returns when the model is refitted without a feature. It is zero for a "
        "feature that the others can replace, so two near-copies of a driver both score about zero. To "
        "ask which features carry signal, use {OTExplainer}."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nsamples is not None or self.sampling_method != "resample" or self.data is not None:
            raise ValueError(
                Message("{LOCOExplainer} draws nothing, so it takes no nsamples, sampling_method or {data}")
            )

    def _fit_folds(self, fitter: Fitter, threads: int) -> list[FittedFold]:
        if fitter.dataset.folds[0].train is None:
            raise ValueError(
                Message(
                    "{LOCOExplainer} refits the model, so it needs y and {an estimator}, and cannot use cv='prefit'"
                )
            )
        # Each row is predicted once, which costs less than reading the model.
        return super()._fit_folds(replace(fitter, native=False), threads)

    def _score(
        self, fitter: Fitter, fitted: list[FittedFold], objective: Objective, data: MapData
    ) -> Findings:
        dataset, design = fitter.dataset, fitter.dataset.design
        targets, names = self._targets(data.names, data.movable)
        tasks = list(itertools.product(range(len(fitted)), targets.values()))
        n_jobs = self.n_jobs if fitter.model.portable else 1
        alone = replace(fitter, model=fitter.model.on_one_thread())
        refits = spread_tasks(_predict_without, alone, tasks, n_jobs)
        predictions = list(tracked(refits, len(tasks), "Refitting", self.progress))

        outputs = np.array(list(targets), np.intp)
        row_scores = np.zeros((len(dataset.table), len(names or data.names)))
        for fold, fit, own in zip(dataset.folds, fitted, runs(len(tasks), len(targets)), strict=False):
            full = predict_cells(fit.model.predict, dataset.table, dataset.table.cells(fold.test))
            points = objective.checked(np.stack([full, *predictions[own]], axis=2))
            losses = objective.evaluate(fold.test, points[..., 0], points, data.threads)[0]
            rises = (losses[:, 1:] - losses[:, :1]) / design.times_scored[fold.test, None]
            row_scores[np.ix_(fold.test, outputs)] += rises
        check_finite(row_scores, objective)

        kept = dataset.outputs(names)
        scores = scored_rows(row_scores, design, kept)
        total = np.maximum(scores.mean, 0).sum()
        found = estimate(scores, MapErrors.none(len(kept)), total, design.cross_fitted, data.threads)
        own_score = sparse.csr_array(sparse.diags(np.isin(kept, outputs).astype(np.float64)))
        return Findings(found, found, np.zeros(len(kept)), own_score, FittedMap([], group_names=names))
