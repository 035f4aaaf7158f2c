"""Saves and loads results. docs/saved-results.md describes the format.

Every stored field is named here, so a change to the classes cannot change the format unnoticed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from unbraid._utils.archive import load_archive, write_archive
from unbraid._utils.atomic import PathLike
from unbraid._utils.checked import Arrays, entry, texts
from unbraid.inference.intervals import Estimates
from unbraid.maps.diagnostics import Diagnostics
from unbraid.results.result import Result, Sample
from unbraid.results.summary import Settings

FORMAT_VERSION = 1
_SETTINGS: dict[str, tuple[type, ...]] = {
    "explainer": (str,),
    "model": (str,),
    "loss": (str,),
    "method": (str,),
    "nsamples": (int,),
    "sampling_method": (str,),
    "rows": (int,),
    "map_rows": (int,),
    "folds": (int,),
    "labelled": (bool,),
    "weighted": (bool,),
    "clusters": (int, type(None)),
    "seed": (int,),
    "meaning": (str,),
}
_DIAGNOSTICS: dict[str, tuple[type, ...]] = {
    "median_dcor": (float,),
    "max_dcor": (float,),
    "mmd": (float,),
    "independence": (str,),
    "fidelity": (str,),
}


def save(result: Result, path: PathLike) -> None:
    """Writes `result` to exactly `path`, whole or not at all."""
    settings, diagnostics, weights = result.settings, result.diagnostics, result.sparse_weights
    meta: dict[str, Any] = {
        "feature_names": result.feature_names.tolist(),
        "evaluator": result.evaluator,
        "notes": result.notes,
        "versions": dict(result.versions),
        "settings": _plain(settings, _SETTINGS) | {"adjusted_for": settings.adjusted_for},
        "labels": [result.sample.labels.get(at) for at in range(len(result.feature_names))],
        "diagnostics": None,
    }
    arrays: dict[str, np.ndarray] = {
        "rows": result.rows,
        "mc_se": result.mc_se,
        "weights_data": weights.data,
        "weights_indices": weights.indices,
        "weights_indptr": weights.indptr,
        "sample_positions": result.sample.positions,
        "sample_values": result.sample.values,
    }
    for target, estimates in (("X", result.features), ("Z", result.latents)):
        arrays[f"phi_{target}"] = estimates.values
        arrays[f"ueifs_{target}"] = estimates.row_scores
        arrays[f"errors_{target}"] = estimates.errors
    if diagnostics is not None:
        names = {"worst_pair": diagnostics.worst_pair, "pair_features": diagnostics.pair_features}
        meta["diagnostics"] = _plain(diagnostics, _DIAGNOSTICS) | names
        arrays["pair_dcor"] = diagnostics.pair_dcor
    write_archive(path, "result", FORMAT_VERSION, meta, arrays)


def load(path: PathLike) -> Result:
    """Reads a result that `Result.save` wrote. Nothing in the file is ever run.

    Raises
    ------
    ValueError
        If the file is damaged, is not a saved result, or comes from a release with a newer format.
    """
    return load_archive(path, "result", FORMAT_VERSION, _result)


def _plain(record: Any, fields: dict[str, tuple[type, ...]]) -> dict[str, Any]:
    """The fields as built-in values, which a NumPy scalar is not."""
    values = {name: getattr(record, name) for name in fields}
    return {name: None if value is None else fields[name][0](value) for name, value in values.items()}


def _result(meta: dict[str, Any], arrays: Arrays) -> Result:
    names = texts(meta.get("feature_names"), "feature_names")
    if not names or len(set(names)) < len(names):
        raise ValueError("'feature_names' is empty or repeats a name")
    rows, versions = arrays.indices("rows", None, np.inf), entry(meta, "versions", dict)
    return Result(
        feature_names=np.array(names, dtype=object),
        features=_estimates(arrays, "X", len(rows), len(names)),
        latents=_estimates(arrays, "Z", len(rows), len(names)),
        rows=rows,
        mc_se=arrays.floats("mc_se", len(names)),
        sparse_weights=_weights(arrays, len(names)),
        evaluator=entry(meta, "evaluator", str),
        settings=_settings(entry(meta, "settings", dict)),
        notes=texts(meta.get("notes"), "notes"),
        sample=_sample(entry(meta, "labels", list), arrays, len(rows), len(names)),
        diagnose=_Known(_diagnostics(entry(meta, "diagnostics", dict, type(None)), arrays, names)),
        versions=tuple((name, entry(versions, name, str)) for name in versions),
    )


def _estimates(arrays: Arrays, target: str, rows: int, width: int) -> Estimates:
    values, errors = arrays.floats(f"phi_{target}", width), arrays.floats(f"errors_{target}", None, width)
    if not (rows and len(errors)):
        raise ValueError("it holds no rows")
    if not (np.isfinite(values).all() and np.isfinite(errors).all()):
        raise ValueError("an estimate or its error is not finite")
    return Estimates(arrays.floats(f"ueifs_{target}", rows, width), values, errors)


def _weights(arrays: Arrays, width: int) -> sparse.csr_array:
    data = arrays.floats("weights_data", None)
    indices = arrays.indices("weights_indices", len(data), width)
    starts = arrays.indices("weights_indptr", width + 1, len(data) + 1)
    if starts[0] != 0 or starts[-1] != len(data) or (np.diff(starts) < 0).any():
        raise ValueError("array 'weights_indptr' does not rise from 0 to the number of weights")
    return sparse.csr_array((data, indices, starts), shape=(width, width))


def _settings(stored: dict[str, Any]) -> Settings:
    fields = {name: entry(stored, name, *types) for name, types in _SETTINGS.items()}
    if fields["clusters"] is not None and not 2 <= fields["clusters"] <= fields["rows"] < 2**63:
        raise ValueError("'clusters' is not between 2 and the number of rows")
    return Settings(**fields, adjusted_for=texts(stored.get("adjusted_for"), "adjusted_for"))


def _sample(stored: list[Any], arrays: Arrays, rows: int, width: int) -> Sample:
    positions = arrays.indices("sample_positions", None, rows)
    values = arrays.floats("sample_values", len(positions), width)
    if len(stored) != width or not len(positions):
        raise ValueError("'labels' or 'sample_positions' has the wrong length")
    labels = {at: list(texts(each, "labels")) for at, each in enumerate(stored) if each is not None}
    for at, levels in labels.items():
        if not (np.isin(values[:, at], np.arange(len(levels))) | np.isnan(values[:, at])).all():
            raise ValueError("array 'sample_values' holds a level that has no label")
    return Sample(positions, values, labels)


def _diagnostics(stored: dict[str, Any] | None, arrays: Arrays, names: tuple[str, ...]) -> Diagnostics | None:
    if stored is None:
        return None
    checked = texts(stored.get("pair_features"), "pair_features")
    if not set(checked) <= set(names):
        raise ValueError("'pair_features' names an unknown feature")
    worst = entry(stored, "worst_pair", list, type(None))
    if worst is not None and not (len(worst) == 2 and set(texts(worst, "worst_pair")) <= set(checked)):
        raise ValueError("'worst_pair' is not a pair of checked features")
    return Diagnostics(
        **{name: entry(stored, name, *types) for name, types in _DIAGNOSTICS.items()},
        worst_pair=None if worst is None else (worst[0], worst[1]),
        pair_features=checked,
        pair_dcor=arrays.floats("pair_dcor", len(checked), len(checked)),
    )


@dataclass(frozen=True)
class _Known:
    """Stands in for the map check. Unlike a lambda, it lets a loaded result travel to worker processes."""

    diagnostics: Diagnostics | None

    def __call__(self) -> Diagnostics | None:
        return self.diagnostics
