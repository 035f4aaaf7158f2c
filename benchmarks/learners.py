"""Small learners of each kind, with the outcome that each is fitted to. They are small so that many runs are cheap."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.neural_network import MLPRegressor

from unbraid.models import Model

_RIDGE = 0.01


class Cox(Model):
    """Cox regression by Newton's method, for times with no ties. A slight ridge keeps a rare flag finite."""

    name, task, refittable = "Cox", "risk", True

    def __init__(self, coefficients=None):
        self.coefficients, self.fitted = coefficients, coefficients is not None

    def predict(self, X):
        return X @ self.coefficients

    def fit(self, X, training):
        outcome = training.outcome
        order = np.argsort(-outcome.values["time"])
        X, event, coefficients = (
            (X - X.mean(axis=0))[order],
            outcome.values["event"][order],
            np.zeros(X.shape[1]),
        )
        for _ in range(8):
            risk = np.exp(X @ coefficients)
            at_risk = np.cumsum(risk)
            means = (np.cumsum(risk[:, None] * X, axis=0) / at_risk[:, None])[event]
            hazard = risk * np.cumsum((event / at_risk)[::-1])[::-1]
            information = (X.T * hazard) @ X - means.T @ means + _RIDGE * np.eye(X.shape[1])
            gradient = (X[event] - means).sum(axis=0) - _RIDGE * coefficients
            step = np.linalg.solve(information, gradient)
            coefficients += step / max(1, np.abs(X @ step).max() / 5)
        return Cox(coefficients)


def boosting():
    from lightgbm import LGBMRegressor

    return LGBMRegressor(n_estimators=50, num_leaves=8, n_jobs=1, verbose=-1)


def amounts(rng, signal):
    return signal + rng.standard_normal(len(signal))


def classes(rng, signal):
    return rng.random(len(signal)) < special.expit(1.5 * signal)


def times(rng, signal):
    event, censoring = rng.exponential(np.exp(-0.7 * signal)), rng.uniform(0, 4, len(signal))
    return np.minimum(event, censoring), event <= censoring


@dataclass(frozen=True)
class Learner:
    build: Callable
    outcome: Callable = amounts


LEARNERS = {
    "least squares": Learner(LinearRegression),
    "lasso": Learner(lambda: Lasso(0.05)),
    "logistic": Learner(LogisticRegression, classes),
    "Cox": Learner(Cox, times),
    "forest": Learner(lambda: RandomForestRegressor(20, min_samples_leaf=5, max_features=1 / 3)),
    "boosting": Learner(boosting),
    "network": Learner(lambda: MLPRegressor(hidden_layer_sizes=[8], solver="lbfgs", alpha=3, max_iter=30)),
}
