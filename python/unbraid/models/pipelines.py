"""Sees through scikit-learn's pipelines, searches and frozen estimators."""

import numbers
from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

# Steps whose every output depends on one column, and on a continuous one in a straight line.
_PLAIN_STEPS = frozenset(
    {
        "StandardScaler",
        "MinMaxScaler",
        "MaxAbsScaler",
        "RobustScaler",
        "SimpleImputer",
        "MissingIndicator",
        "OneHotEncoder",
        "OrdinalEncoder",
        "TargetEncoder",
    }
)
_INERT = (type(None), str, numbers.Number, np.generic, np.ndarray, np.ufunc, pd.Index, slice, range)


class TextAsCategories:
    """The step that lets a booster take a frame as read from a file: it accepts categories, but not text."""

    def fit(self, X: Any, y: Any = None) -> "TextAsCategories":
        frame = self._pandas(X)
        self.levels_ = {name: pd.Categorical(frame[name]).categories for name in text_columns(X)}
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        frame = self._pandas(X).copy()
        for name, levels in self.levels_.items():  # a level that the training rows lack becomes missing
            frame[name] = pd.Categorical.from_codes(levels.get_indexer(frame[name]), levels)
        return frame

    @staticmethod
    def _pandas(X: Any) -> pd.DataFrame:
        return nw.from_native(X).to_pandas()


def text_columns(X: Any) -> list[Any]:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    schema = frame.schema if isinstance(frame, nw.DataFrame) else {}
    return [name for name, dtype in schema.items() if dtype in (nw.String, nw.Object)]


def _is(thing: Any, name: str) -> bool:
    return type(thing).__name__ == name and type(thing).__module__.startswith("sklearn.")


def _is_search(thing: Any) -> bool:
    return any(base.__name__ == "BaseSearchCV" for base in type(thing).__mro__)


def unwrap(estimator: Any) -> tuple[list[Any], Any, bool]:
    """The transformers in order, the final estimator, and whether it is frozen."""
    steps, frozen = [], False
    while True:
        if _is(estimator, "Pipeline"):
            steps += [step for _, step in estimator.steps[:-1] if step not in (None, "passthrough")]
            estimator = estimator.steps[-1][1]
        elif _is(estimator, "FrozenEstimator"):
            estimator, frozen = estimator.estimator, True
        elif _is_search(estimator):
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


def _is_sklearn(thing: Any) -> bool:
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
    return weight_keyword(estimator.estimator) if _is_search(estimator) else "sample_weight"


def first_opaque(steps: list[Any]) -> Any:
    """The first step that may mix columns or bend them, or None."""
    for step in steps:
        if _is(step, "Pipeline"):
            found = first_opaque([inner for _, inner in step.steps])
        elif _is(step, "ColumnTransformer"):
            found = first_opaque([inner for _, inner, _ in step.transformers_])
        elif _is(step, "FrozenEstimator"):
            found = first_opaque([step.estimator])
        else:
            found = None if _is_plain(step) else step
        if found is not None:
            return found
    return None


def _is_plain(step: Any) -> bool:
    if (
        step is None
        or isinstance(step, str | TextAsCategories)
        or (_is(step, "FunctionTransformer") and step.func is None)
    ):
        return True
    if type(step).__module__.startswith("sklearn.feature_selection"):
        return True
    marks_numbers = (
        isinstance(marker := getattr(step, "missing_values", None), int | float) and marker == marker
    )
    return (
        any(_is(step, name) for name in _PLAIN_STEPS)
        and not getattr(step, "clip", False)
        and not marks_numbers
    )
