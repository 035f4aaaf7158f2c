"""Saves and loads results. docs/saved-results.md describes the format.

Every stored field is named here, so a change to the classes cannot change the format unnoticed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from unbraid.archive import read_archive, write_archive
from unbraid.atomic import PathLike
from unbraid.diagnostics import Diagnostics
from unbraid.inference import Estimates
from unbraid.result import Result, Sample
from unbraid.summary import Settings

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
    _, meta, arrays = read_archive(path, "result", FORMAT_VERSION)
    try:
        return _result(meta, _Arrays(arrays))
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def _plain(record: Any, fields: dict[str, tuple[type, ...]]) -> dict[str, Any]:
    """The fields as built-in values, which a NumPy scalar is not."""
    values = {name: getattr(record, name) for name in fields}
    return {name: None if value is None else fields[name][0](value) for name, value in values.items()}


def _field(record: dict[str, Any], name: str, *types: type) -> Any:
    if name not in record or type(record[name]) not in types:
        raise ValueError(f"{name!r} is missing or has the wrong type")
    return record[name]


def _texts(values: Any, name: str) -> tuple[str, ...]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise ValueError(f"{name!r} is not a list of texts")
    return tuple(values)


@dataclass(frozen=True)
class _Arrays:
    """Hands out arrays once they are checked. In a shape, None stands for any length."""

    stored: dict[str, np.ndarray]

    def floats(self, name: str, *shape: int | None) -> np.ndarray:
        return self._shaped(name, "f", shape).astype(np.float64, copy=False)

    def indices(self, name: str, length: int | None, below: float) -> np.ndarray:
        array = self._shaped(name, "i", (length,)).astype(np.intp, copy=False)
        if ((array < 0) | (array >= below)).any():
            raise ValueError(f"array {name!r} holds a position that is out of range")
        return array

    def _shaped(self, name: str, kind: str, shape: tuple[int | None, ...]) -> np.ndarray:
        if (array := self.stored.get(name)) is None or array.dtype.kind != kind:
            raise ValueError(f"array {name!r} is missing or has the wrong type")
        if array.ndim != len(shape) or any(
            wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
        ):
            raise ValueError(f"array {name!r} has shape {array.shape}, which does not fit the other arrays")
        return array


def _result(meta: dict[str, Any], arrays: _Arrays) -> Result:
    names = _texts(meta.get("feature_names"), "feature_names")
    if not names or len(set(names)) < len(names):
        raise ValueError("'feature_names' is empty or repeats a name")
    rows, versions = arrays.indices("rows", None, np.inf), _field(meta, "versions", dict)
    return Result(
        feature_names=np.array(names, dtype=object),
        features=_estimates(arrays, "X", len(rows), len(names)),
        latents=_estimates(arrays, "Z", len(rows), len(names)),
        rows=rows,
        mc_se=arrays.floats("mc_se", len(names)),
        sparse_weights=_weights(arrays, len(names)),
        evaluator=_field(meta, "evaluator", str),
        settings=_settings(_field(meta, "settings", dict)),
        notes=_texts(meta.get("notes"), "notes"),
        sample=_sample(_field(meta, "labels", list), arrays, len(rows), len(names)),
        diagnose=_Known(_diagnostics(_field(meta, "diagnostics", dict, type(None)), arrays, names)),
        versions=tuple((name, _field(versions, name, str)) for name in versions),
    )


def _estimates(arrays: _Arrays, target: str, rows: int, width: int) -> Estimates:
    errors = arrays.floats(f"errors_{target}", None, width)
    if not (rows and len(errors)):
        raise ValueError("it holds no rows")
    return Estimates(
        row_scores=arrays.floats(f"ueifs_{target}", rows, width),
        values=arrays.floats(f"phi_{target}", width),
        errors=errors,
    )


def _weights(arrays: _Arrays, width: int) -> sparse.csr_array:
    data = arrays.floats("weights_data", None)
    indices = arrays.indices("weights_indices", len(data), width)
    starts = arrays.indices("weights_indptr", width + 1, len(data) + 1)
    if starts[0] != 0 or starts[-1] != len(data) or (np.diff(starts) < 0).any():
        raise ValueError("array 'weights_indptr' does not rise from 0 to the number of weights")
    return sparse.csr_array((data, indices, starts), shape=(width, width))


def _settings(stored: dict[str, Any]) -> Settings:
    fields = {name: _field(stored, name, *types) for name, types in _SETTINGS.items()}
    if fields["clusters"] is not None and not 2 <= fields["clusters"] <= fields["rows"] < 2**63:
        raise ValueError("'clusters' is not between 2 and the number of rows")
    return Settings(**fields, adjusted_for=_texts(stored.get("adjusted_for"), "adjusted_for"))


def _sample(stored: list[Any], arrays: _Arrays, rows: int, width: int) -> Sample:
    positions = arrays.indices("sample_positions", None, rows)
    values = arrays.floats("sample_values", len(positions), width)
    if len(stored) != width or not len(positions):
        raise ValueError("'labels' or 'sample_positions' has the wrong length")
    labels = {at: list(_texts(entry, "labels")) for at, entry in enumerate(stored) if entry is not None}
    for at, levels in labels.items():
        if not (np.isin(values[:, at], np.arange(len(levels))) | np.isnan(values[:, at])).all():
            raise ValueError("array 'sample_values' holds a level that has no label")
    return Sample(positions, values, labels)


def _diagnostics(
    stored: dict[str, Any] | None, arrays: _Arrays, names: tuple[str, ...]
) -> Diagnostics | None:
    if stored is None:
        return None
    checked = _texts(stored.get("pair_features"), "pair_features")
    if not set(checked) <= set(names):
        raise ValueError("'pair_features' names an unknown feature")
    worst = _field(stored, "worst_pair", list, type(None))
    if worst is not None and not (len(worst) == 2 and set(_texts(worst, "worst_pair")) <= set(checked)):
        raise ValueError("'worst_pair' is not a pair of checked features")
    return Diagnostics(
        **{name: _field(stored, name, *types) for name, types in _DIAGNOSTICS.items()},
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
