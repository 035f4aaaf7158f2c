"""Turns a finished run into a result that holds neither the table nor the models."""

from typing import Any

import numpy as np

from unbraid.maps.base import FittedMap, Rows
from unbraid.maps.diagnostics import MapCheck
from unbraid.results.result import Result, Sample
from unbraid.results.settings import Settings
from unbraid.scoring.dataset import Dataset
from unbraid.scoring.estimation import estimate
from unbraid.scoring.fitting import FittedFold
from unbraid.scoring.tally import Tally

_SAMPLE_ROWS = 2000


def assemble_result(
    dataset: Dataset,
    tally: Tally,
    fitted: list[FittedFold],
    map_rows: int,
    fitted_map: FittedMap,
    options: dict[str, Any],
    notes: list[str],
    threads: int,
) -> Result:
    """`options` are the settings that only the explainer knows."""
    table, design, groups = dataset.table, dataset.design, fitted_map.group_names
    kept = dataset.reported if groups is None else np.arange(len(groups))
    features, latents = estimate(tally, kept, threads)
    scored = np.flatnonzero(design.times_scored)
    sample = dataset.rows(scored, _SAMPLE_ROWS)
    importance = np.zeros(tally.width)
    importance[kept] = features.values
    evaluators = {fit.evaluator.name for fit in fitted}
    settings = Settings(
        **options,
        model=fitted[0].model.name,
        rows=len(scored),
        map_rows=map_rows,
        folds=0 if dataset.folds[0].train is None else len(dataset.folds),
        labelled=dataset.outcome is not None,
        weighted=dataset.weighted,
        clusters=None if design.clusters is None else len(np.unique(design.clusters[design.weights > 0])),
        adjusted_for=tuple(table.names[column] for column in dataset.adjusters),
        seed=dataset.seed,
    )
    return Result(
        feature_names=np.array(groups or table.names, dtype=object)[kept],
        features=features,
        latents=latents,
        rows=scored,
        mc_se=tally.monte_carlo_errors()[kept],
        sparse_weights=tally.mean_weights(kept),
        evaluator=evaluators.pop() if len(evaluators) == 1 else "predict",
        settings=settings,
        notes=(*_model_notes(dataset, fitted), *fitted_map.notes, *notes),
        sample=_plot_sample(dataset, sample, groups),
        diagnose=MapCheck(fitted_map.assignments, sample, importance, threads),
    )


def _plot_sample(dataset: Dataset, rows: Rows, groups: list[str] | None) -> Sample:
    table, positions = (
        dataset.table,
        np.searchsorted(np.flatnonzero(dataset.design.times_scored), rows.row_ids),
    )
    if groups is not None:
        return Sample(positions, np.full((len(rows), len(groups)), np.nan), {})
    storage = [table.container.storage[column] for column in dataset.reported]
    labels = {
        at: [str(label) for label in stored.labels] for at, stored in enumerate(storage) if stored.labels
    }
    return Sample(positions, table.rules.values(rows.cells)[:, dataset.reported], labels)


def _model_notes(dataset: Dataset, fitted: list[FittedFold]) -> list[str]:
    reasons = dict.fromkeys(fit.why_predict for fit in fitted if fit.why_predict)
    notes = ["the model's own predict was used, because " + reason + "." for reason in reasons]
    if dataset.weighted and dataset.folds[0].train is not None and not fitted[0].model.takes_weights:
        notes.append(
            "the model takes no sample weights, so it was fitted without them; the scores are weighted."
        )
    return notes
