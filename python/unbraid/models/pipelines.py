"""Sees through scikit-learn's pipelines, searches and frozen estimators."""

import numbers
from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from unbraid.models.base import bases_of
from unbraid.models.structure import Unsupported

# Steps whose every output depends on one column, and on a continuous one in a straight line.
_SCALERS = {"StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"}
_ENCODERS = {"OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}
_PLAIN_STEPS = _SCALERS | _ENCODERS | {"SimpleImputer", "MissingIndicator"}
_INERT = (type(None), str, numbers.Number, np.generic, np.ndarray, np.ufunc, pd.Index, slice, range)


class TextAsCategories:
    """The step that lets a booster take a frame as read from a file: it accepts categories, but not text."""

    def fit(self, X: Any, y: Any = None) -> "TextAsCategories":
        frame = nw.from_native(X).to_pandas()
        self.levels_ = {name: pd.Categorical(frame[name]).categories for name in text_columns(X)}
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        frame = nw.from_native(X).to_pandas().copy()
        for name, levels in self.levels_.items():  # a level that the training rows lack becomes missing
            frame[name] = pd.Categorical.from_codes(levels.get_indexer(frame[name]), levels)
        return frame


def text_columns(X: Any) -> list[str]:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    schema = frame.schema if isinstance(frame, nw.DataFrame) else {}
    return [name for name, dtype in schema.items() if dtype in (nw.String, nw.Object)]


def _is(thing: object, name: str) -> bool:
    return type(thing).__name__ == name and type(thing).__module__.startswith("sklearn.")


def unwrap(estimator: Any) -> tuple[list[Any], Any, bool]:
    """The transformers in order, the final estimator, and whether it is frozen."""
    steps, frozen = [], False
    while True:
        if _is(estimator, "Pipeline"):
            steps += [step for _, step in estimator.steps[:-1] if step not in (None, "passthrough")]
            estimator = estimator.steps[-1][1]
        elif _is(estimator, "FrozenEstimator"):
            estimator, frozen = estimator.estimator, True
        elif "BaseSearchCV" in bases_of(estimator):
            estimator = getattr(estimator, "best_estimator_", estimator.estimator)
        else:
            return steps, estimator, frozen


def _contents(thing: Any) -> Iterator[Any]:
    """An estimator and everything among its options, at any depth."""
    if isinstance(thing, list | tuple | dict):
        for item in thing.values() if isinstance(thing, dict) else thing:
            yield from _contents(item)
        return
    yield thing
    if _is_sklearn(thing):
        yield from _contents(thing.get_params(deep=False))


def _is_sklearn(thing: object) -> bool:
    return type(thing).__module__.startswith("sklearn.") and hasattr(thing, "get_params")


def is_all_sklearn(estimator: Any) -> bool:
    """Whether it runs no code of the user's, and draws no random numbers as it predicts."""
    return all(
        not getattr(thing, "sample_posterior", False)
        if _is_sklearn(thing)
        else issubclass(thing if isinstance(thing, type) else type(thing), _INERT)  # a dtype is a class
        for thing in _contents(estimator)
    )


def holds_an_ensemble(estimator: Any) -> bool:
    return any(type(thing).__module__.startswith("sklearn.ensemble") for thing in _contents(estimator))


def transform(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


def weight_keyword(estimator: Any) -> str:
    """The argument of `fit` that carries sample weights to the final estimator."""
    if _is(estimator, "Pipeline"):
        name, last = estimator.steps[-1]
        return f"{name}__{weight_keyword(last)}"
    return weight_keyword(estimator.estimator) if "BaseSearchCV" in bases_of(estimator) else "sample_weight"


def require_plain(steps: list[Any]) -> None:
    """Raises `Unsupported` at the first step that may mix columns or bend them."""
    for step in steps:
        if _is(step, "Pipeline"):
            require_plain([inner for _, inner in step.steps])
        elif _is(step, "ColumnTransformer"):
            require_plain([inner for _, inner, _ in step.transformers_])
        elif _is(step, "FrozenEstimator"):
            require_plain([step.estimator])
        elif not _is_plain(step):
            name = type(step).__name__
            raise Unsupported(f"the pipeline's {name} is not a plain scaling, imputing or encoding step")


def _is_plain(step: Any) -> bool:
    if _is(step, "FunctionTransformer"):
        return step.func is None
    if any(_is(step, name) for name in _PLAIN_STEPS):
        marker = getattr(step, "missing_values", None)
        marks_numbers = isinstance(marker, int | float) and marker == marker
        return not marks_numbers and not getattr(step, "clip", False)
    selects = type(step).__module__.startswith("sklearn.feature_selection")
    return selects or step is None or isinstance(step, str | TextAsCategories)
