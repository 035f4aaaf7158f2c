"""Anything with scikit-learn's interface, and the boosters that live beside it."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import joblib
import numpy as np

from unbraid._utils.arrays import Floats
from unbraid._utils.threads import single_threaded
from unbraid.models import lightgbm, pipelines, sklearn, xgboost
from unbraid.models.base import CACHED_ROWS, Function, Model, Task, library_of
from unbraid.models.structure import Structure, Unsupported

_READERS: dict[str, Callable[[Any], Structure]] = {
    "xgboost": xgboost.read,
    "lightgbm": lightgbm.read,
    "sklearn": sklearn.read,
    "sksurv": sklearn.read,
}
# scikit-survival's trees predict a summed cumulative hazard, whose logarithm is on the scale of a risk score.
_HAZARD_MODELS = ("RandomSurvivalForest", "ExtraSurvivalTrees", "SurvivalTree", "ExtraSurvivalTree")


def adapt_estimator(estimator: Any, method: str | None) -> Model | None:
    if not (hasattr(estimator, "predict") or hasattr(estimator, "fit")):
        return None
    return Estimator(estimator, method)


def _is_fitted(estimator: Any) -> bool:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    if "catboost" in library_of(estimator):
        return bool(estimator.is_fitted())
    if not hasattr(estimator, "fit") or not hasattr(estimator, "__sklearn_tags__"):
        learned = any(
            name.endswith("_") and not name.startswith("__") for name in getattr(estimator, "__dict__", ())
        )
        return learned or not hasattr(estimator, "get_params")
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def hardened(probabilities: Floats) -> Floats:
    """The most probable class, as probabilities. A tie, up to rounding, goes to the first."""
    if probabilities.shape[1] == 1:
        return (probabilities > 0.5 + 1e-12).astype(np.float64)
    best = probabilities >= probabilities.max(axis=1, keepdims=True) - 1e-12
    return (best & (best.cumsum(axis=1) == 1)).astype(np.float64)


class Estimator(Model):
    takes_constants = True

    def __init__(self, estimator: Any, method: str | None = None, labels: np.ndarray | None = None) -> None:
        self.estimator, self.method, self.labels = estimator, method, labels
        self.steps, self.final, frozen = pipelines.unwrap(estimator)
        self.libraries = library_of(self.final)
        self.refittable = hasattr(estimator, "fit") and hasattr(estimator, "get_params") and not frozen
        self.task = self._task()

    @cached_property
    def fitted(self) -> bool:  # type: ignore[override]
        return _is_fitted(self.estimator)

    @cached_property
    def takes_weights(self) -> bool:  # type: ignore[override]
        return self.refittable and "sample_weight" in inspect.signature(self.final.fit).parameters

    @cached_property
    def concurrent(self) -> bool:  # type: ignore[override]
        return pipelines.is_all_sklearn(self.estimator)

    @cached_property
    def batch_rows(self) -> int:  # type: ignore[override]
        if not self.concurrent:
            return super().batch_rows
        # An ensemble pays for a call of each member, however few the rows.
        return 32768 if pipelines.holds_an_ensemble(self.estimator) else CACHED_ROWS

    def _task(self) -> Task:
        if "sksurv" in self.libraries:
            return "risk"
        for name, library in (("xgboost", xgboost), ("lightgbm", lightgbm)):
            if name in self.libraries and (task := library.task_of(self.final)):
                return task
        if hasattr(self.estimator, "predict_proba"):
            knows_classes = hasattr(self.estimator, "classes_") or not self.fitted
            return "probability" if self.method != "predict" else "label" if knows_classes else "unknown"
        bases = {base.__name__ for base in type(self.final).__mro__}
        if "ClassifierMixin" in bases:
            return "label"
        return "regression" if bases & {"RegressorMixin", "CatBoostRegressor"} else "unknown"

    @property
    def name(self) -> str:
        return type(self.final).__name__

    @property
    def classes(self) -> np.ndarray | None:
        if self.labels is not None:
            return self.labels
        classes = getattr(self.estimator, "classes_", None) if self.task in ("probability", "label") else None
        if isinstance(classes, list) and np.ndim(classes[0]):
            raise ValueError(f"{self.name} predicts several class outcomes; explain one at a time")
        return None if classes is None else np.asarray(classes)

    def predict(self, X: Any) -> Any:
        if "xgboost" in self.libraries and (self.task == "risk" or self.name == "Booster"):
            return xgboost.predict(self.final, pipelines.transform(self.steps, X))
        if self.name in _HAZARD_MODELS:
            return np.log(np.maximum(self.estimator.predict(X), 1e-6))
        if self.task == "label":
            probabilities = np.reshape(self.estimator.predict(X), (-1, 1)) == self.estimator.classes_
        elif self.task == "probability" and hasattr(self.estimator, "predict_proba"):
            probabilities = np.asarray(self.estimator.predict_proba(X))
        else:
            return self.estimator.predict(X)
        return probabilities[:, 1] if probabilities.shape[1:] == (2,) else probabilities

    def probe(self, X: Any) -> Any:
        if self.task == "label" or not sklearn.is_forest(self.final):
            with single_threaded():  # a thread pool, once woken, would spin beside the work that follows
                return self.predict(X)
        return sklearn.forest_predictions(self.final, pipelines.transform(self.steps, X))

    def _unfitted_copy(self) -> Any:
        from sklearn.base import clone

        # CatBoost copies its list arguments, which clone takes for a fault.
        is_catboost = "catboost" in library_of(self.estimator)
        return type(self.estimator)(**self.estimator.get_params()) if is_catboost else clone(self.estimator)

    def on_one_thread(self) -> Model:
        fresh = self._unfitted_copy()
        for part in (fresh, *fresh.get_params().values()):
            if isinstance(part, type) or not hasattr(part, "set_params"):
                continue
            if "catboost" in library_of(part):
                part.set_params(thread_count=1)
            # Left unset, the option means every core to a booster, and one to scikit-learn.
            elif library_of(part) & {"xgboost", "lightgbm"} or part.get_params().get("n_jobs"):
                part.set_params(n_jobs=1)
        return Estimator(fresh, self.method)

    def fit(self, X: Any, y: Any, weights: Floats | None, seed: int, threads: int) -> Model:
        from sklearn.pipeline import make_pipeline

        fresh = self._unfitted_copy()
        # An unseeded estimator would draw on the global generator, and no two runs would agree.
        unseeded = [
            name
            for name, value in fresh.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        fresh.set_params(**dict.fromkeys(unseeded, seed))
        is_booster = self.libraries & {"xgboost", "lightgbm"} or self.name.startswith("HistGradientBoosting")
        if is_booster and not self.steps and pipelines.text_columns(X):
            flags = [name for name in fresh.get_params() if name.endswith("enable_categorical")]
            fresh = make_pipeline(
                pipelines.TextAsCategories(), fresh.set_params(**dict.fromkeys(flags, True))
            )
        labels = None
        if "xgboost" in self.libraries and self.task == "risk":
            y = np.where(y["event"], y["time"], -y["time"])
        elif "xgboost" in self.libraries and self.task != "regression":  # it takes only 0, 1, 2, ...
            labels, y = np.unique(y, return_inverse=True)
        weighted = weights is not None and self.takes_weights
        with joblib.parallel_config(backend="threading", n_jobs=threads):
            fresh.fit(X, y, **({pipelines.weight_keyword(fresh): weights} if weighted else {}))
        return Estimator(fresh, self.method, labels)

    def structure(self) -> Structure:
        # A subclass from elsewhere may predict in its own way.
        reader = _READERS.get(type(self.final).__module__.partition(".")[0])
        if reader is None:
            return super().structure()
        structure = reader(self.final)
        if self.task == "label":
            link = structure.link
            structure = replace(structure, link=lambda margins: hardened(link(margins)))
        if not self.steps:
            return structure
        if (step := pipelines.first_opaque(self.steps)) is not None:
            raise Unsupported(
                f"the pipeline's {type(step).__name__} is not a plain scaling, imputing or encoding step"
            )
        steps, last = self.steps, structure.prepare or (lambda X: X)
        return replace(structure, prepare=lambda X: last(pipelines.transform(steps, X)))

    def at_horizon(self, horizon: float) -> Model:
        if not hasattr(self.estimator, "predict_survival_function"):
            if self.task == "risk":
                raise ValueError(
                    f"{self.name} gives a risk score and no survival probability; use loss='cox'"
                )
            return self

        def survival(X: Any) -> Floats:
            curves = self.estimator.predict_survival_function(X, return_array=True)
            step = np.searchsorted(self.final.unique_times_, horizon, side="right") - 1
            return curves[:, step] if step >= 0 else np.ones(len(curves))

        return Function(survival)
