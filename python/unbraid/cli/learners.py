"""The command's learners. All take categories and gaps, and all are read by a native evaluator."""

import pandas as pd
from sklearn import ensemble, linear_model
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from unbraid.cli.hazards import RelativeHazard
from unbraid.models import adapt

_TREES = 200


def build_learner(kind: str, task: str, loss: str, X: pd.DataFrame) -> BaseEstimator | RelativeHazard:
    steps = []
    if labelled := [at for at, dtype in enumerate(X.dtypes) if isinstance(dtype, pd.CategoricalDtype)]:
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        steps.append(ColumnTransformer([("categories", encoder, labelled)], remainder="passthrough"))
    # Boosting takes gaps, but fails on a column that has no value in some training fold.
    if kind == "linear" or (kind == "boosting" and X.isna().mean().max() >= 0.4):
        steps.append(SimpleImputer(add_indicator=True, keep_empty_features=True))
    if kind == "linear":
        steps.append(StandardScaler())
    build = {"forest": _forest, "boosting": _boosting, "linear": _linear}[kind]
    final = build(task, loss, len(X))
    learner = make_pipeline(*steps, final) if steps else final
    if task == "survival":
        return RelativeHazard(adapt(learner), rounds=5 if kind == "linear" else 1)
    return learner


def _forest(task: str, loss: str, rows: int) -> BaseEstimator:
    if task == "classification":  # leaves of one row would give probabilities of 0, which log loss punishes
        return ensemble.RandomForestClassifier(_TREES, min_samples_leaf=3)
    if task == "survival":  # a bootstrap would draw rows by their exposure, and lose the early events
        return ensemble.ExtraTreesRegressor(
            _TREES, criterion="poisson", min_samples_leaf=min(15, max(3, rows // 20)), max_features=1 / 3
        )
    criterion = "poisson" if loss == "poisson_deviance" else "squared_error"
    return ensemble.RandomForestRegressor(_TREES, criterion=criterion, min_samples_leaf=5, max_features=1 / 3)


def _boosting(task: str, loss: str, rows: int) -> BaseEstimator:
    leaf_rows = min(20, max(2, rows // 20))
    shared = {"max_iter": 150, "learning_rate": 0.05, "max_leaf_nodes": 8, "min_samples_leaf": leaf_rows}
    if task == "classification":
        return ensemble.HistGradientBoostingClassifier(l2_regularization=1, **shared)
    if task == "survival" or loss == "poisson_deviance":
        return ensemble.HistGradientBoostingRegressor("poisson", l2_regularization=1, **shared)
    fitted_loss = "absolute_error" if loss == "absolute_error" else "squared_error"
    return ensemble.HistGradientBoostingRegressor(fitted_loss, **shared)


def _linear(task: str, loss: str, rows: int) -> BaseEstimator:
    if task == "classification":
        return linear_model.LogisticRegression(max_iter=2000)
    if task == "survival" or loss == "poisson_deviance":
        return linear_model.PoissonRegressor(alpha=1 / rows, max_iter=2000)
    return linear_model.RidgeCV(alphas=[10.0**power for power in range(-3, 6)])
