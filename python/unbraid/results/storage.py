"""Saves and loads results. docs/saved-results.md describes the format."""

from dataclasses import asdict, replace
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from unbraid._utils.archive import load_archive, write_archive
from unbraid._utils.atomic import PathLike
from unbraid._utils.checked import Arrays
from unbraid.inference.estimates import Estimates
from unbraid.maps.quality import Diagnostics
from unbraid.results.result import Result, Sample
from unbraid.results.settings import Settings

FORMAT_VERSION = 2


class _Meta(msgspec.Struct):
    """A new field, here or in `Settings` or `Diagnostics`, needs a default for the files that lack it."""

    feature_names: tuple[str, ...]
    evaluator: str
    notes: tuple[str, ...]
    versions: dict[str, str]
    settings: Settings
    labels: list[list[str] | None]
    diagnostics: dict[str, Any] | None  # the fields of `Diagnostics`, apart from its array
    error_terms: tuple[str, ...] = ()
    ends_in_floor: bool = False


def save(result: Result, path: PathLike) -> None:
    """Writes `result` to exactly `path`, whole or not at all."""
    weights = result.sparse_weights
    meta = _Meta(
        feature_names=tuple(result.feature_names),
        evaluator=result.evaluator,
        notes=result.notes,
        versions=dict(result.versions),
        settings=result.settings,
        labels=[result.sample.labels.get(at) for at in range(len(result.feature_names))],
        diagnostics=None if result.diagnostics is None else asdict(result.diagnostics),
        error_terms=tuple(result.features.terms),
        ends_in_floor=result.features.ends_in_floor,
    )
    arrays: dict[str, np.ndarray | None] = {
        "rows": result.rows,
        "mc_se": result.mc_se,
        "weights_data": weights.data,
        "weights_indices": weights.indices,
        "weights_indptr": weights.indptr,
        "sample_positions": result.sample.positions,
        "sample_values": result.sample.values,
        "sample_weight": result.sample_weight,
        "clusters": result.clusters,
        "split_se": result.split_se,
        "error_terms": np.array(list(result.features.terms.values())) if meta.error_terms else None,
    }
    for target, estimates in (("X", result.features), ("Z", result.latents)):
        arrays[f"phi_{target}"] = estimates.values
        arrays[f"ueifs_{target}"] = estimates.row_scores
        arrays[f"errors_{target}"] = estimates.errors
        arrays[f"upper_allowance_{target}"] = estimates.upper_allowance
        arrays[f"test_errors_{target}"] = estimates.test_errors
    if meta.diagnostics is not None:
        arrays["pair_dcor"] = meta.diagnostics.pop("pair_dcor")
    write_archive(
        path,
        "result",
        FORMAT_VERSION,
        meta,
        {name: array for name, array in arrays.items() if array is not None},
    )


def load(path: PathLike) -> Result:
    """Reads a result that `Result.save` wrote. Nothing in the file is ever run.

    Raises
    ------
    ValueError
        If the file is damaged, is not a saved result, or comes from a release with a newer format.
    """
    return load_archive(path, "result", FORMAT_VERSION, _Meta, _result)


def _result(meta: _Meta, arrays: Arrays) -> Result:
    names, settings = meta.feature_names, meta.settings
    if not names or len(set(names)) < len(names):
        raise ValueError("'feature_names' is empty or repeats a name")
    if settings.clusters is not None and not 2 <= settings.clusters <= settings.rows < 2**63:
        raise ValueError("'clusters' is not between 2 and the number of rows")
    rows = arrays.indices("rows", None, np.inf)
    terms = arrays.floats("error_terms", len(meta.error_terms), len(names)) if meta.error_terms else ()
    return Result(
        feature_names=np.array(names, dtype=object),
        features=replace(
            _estimates(arrays, "X", len(rows), meta),
            terms=dict(zip(meta.error_terms, terms, strict=True)),
        ),
        latents=_estimates(arrays, "Z", len(rows), meta),
        rows=rows,
        mc_se=arrays.floats("mc_se", len(names)),
        sparse_weights=_weights(arrays, len(names)),
        evaluator=meta.evaluator,
        settings=settings,
        notes=meta.notes,
        sample=_sample(meta.labels, arrays, len(rows), len(names)),
        map_check=_diagnostics(meta.diagnostics, arrays, names),
        sample_weight=arrays.optional_floats("sample_weight", len(rows)),
        split_se=arrays.optional_floats("split_se", len(names)),
        clusters=arrays.indices("clusters", len(rows), np.inf) if "clusters" in arrays.stored else None,
        versions=tuple(meta.versions.items()),
    )


def _estimates(arrays: Arrays, target: str, rows: int, meta: _Meta) -> Estimates:
    width = len(meta.feature_names)
    values, errors = arrays.floats(f"phi_{target}", width), arrays.floats(f"errors_{target}", None, width)
    if not (rows and len(errors)):
        raise ValueError("it holds no rows")
    allowance = arrays.optional_floats(f"upper_allowance_{target}", width)
    at_zero = arrays.optional_floats(f"test_errors_{target}", None, width)
    if not all(np.isfinite(each).all() for each in (values, errors, allowance, at_zero) if each is not None):
        raise ValueError("an estimate or its error is not finite")
    return Estimates(
        arrays.floats(f"ueifs_{target}", rows, width),
        values,
        errors,
        {},
        allowance,
        at_zero,
        meta.ends_in_floor,
    )


def _weights(arrays: Arrays, width: int) -> sparse.csr_array:
    data = arrays.floats("weights_data", None)
    indices = arrays.indices("weights_indices", len(data), width)
    starts = arrays.indices("weights_indptr", width + 1, len(data) + 1)
    if starts[0] != 0 or starts[-1] != len(data) or (np.diff(starts) < 0).any():
        raise ValueError("array 'weights_indptr' does not rise from 0 to the number of weights")
    return sparse.csr_array((data, indices, starts), shape=(width, width))


def _sample(stored: list[list[str] | None], arrays: Arrays, rows: int, width: int) -> Sample:
    positions = arrays.indices("sample_positions", None, rows)
    values = arrays.floats("sample_values", len(positions), width)
    if len(stored) != width or not len(positions):
        raise ValueError("'labels' or 'sample_positions' has the wrong length")
    labels = {at: each for at, each in enumerate(stored) if each is not None}
    for at, levels in labels.items():
        if not (np.isin(values[:, at], np.arange(len(levels))) | np.isnan(values[:, at])).all():
            raise ValueError("array 'sample_values' holds a level that has no label")
    return Sample(positions, values, labels)


def _diagnostics(stored: dict[str, Any] | None, arrays: Arrays, names: tuple[str, ...]) -> Diagnostics | None:
    if stored is None:
        return None
    diagnostics = msgspec.convert(stored | {"pair_dcor": arrays.floats("pair_dcor", None, None)}, Diagnostics)
    checked = diagnostics.pair_features
    if not set(checked) <= set(names) or diagnostics.pair_dcor.shape != (len(checked), len(checked)):
        raise ValueError("'pair_features' does not fit the features, or array 'pair_dcor'")
    if not {*(diagnostics.worst_pair or ()), *diagnostics.in_doubt, *diagnostics.under_credited} <= set(
        checked
    ):
        raise ValueError("'worst_pair', 'in_doubt' or 'under_credited' names a feature that was not checked")
    return diagnostics
