"""Known models on correlated blocks (d = 20, blocks of 5, rho = 0.8), with their true importance.

The truth comes from a plain NumPy computation with the population map, which shares no code with the package.
Only the first block matters, so the other fifteen features are null.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import linalg, special, stats

from unbraid.datasets import block_correlation
from unbraid.losses import SurvivalBrier

ROOT = linalg.sqrtm(block_correlation(20, 5, 0.8)).real
LIVE = 5


@dataclass(frozen=True)
class Shape:
    """Features are `marginal(latents @ ROOT)`. Only normal latents give a Gaussian copula."""

    marginal: Callable = np.asarray
    latents: Callable = np.random.Generator.standard_normal


SHAPES = {
    "Gaussian": Shape(),
    "log-normal": Shape(lambda scores: (np.exp(scores / 2) - 1.13) / 0.6),
    "log-normal, long tail": Shape(lambda scores: (np.exp(scores) - 1.65) / 2.16),
    "zero-inflated": Shape(lambda scores: np.maximum(scores, 0) / 0.58),
    "heavy-tailed latents": Shape(latents=lambda rng, size: rng.standard_t(5, size) / np.sqrt(5 / 3)),
    "skewed latents": Shape(latents=lambda rng, size: (rng.gamma(2, size=size) - 2) / np.sqrt(2)),
}


def linear(X):
    return X[:, 0] + 0.5 * X[:, 1]


def non_linear(X):
    return 2 * np.tanh(X[:, 0]) + np.sin(X[:, 1]) * X[:, 2]


def probability(X):
    return special.expit(linear(X))


def three_classes(X):
    return special.softmax(np.column_stack([X[:, 0], -X[:, 1], 0 * X[:, 0]]), axis=1)


def risk(X):
    return 0.5 * linear(X)


def survives(X):
    return np.exp(-0.7 * np.exp(risk(X)))


def noisy(rng, mean):
    return mean + rng.standard_normal(len(mean))


def censored(rng, log_hazard):
    event, censoring = rng.exponential(np.exp(-log_hazard)), rng.uniform(0, 4, len(log_hazard))
    return np.minimum(event, censoring), event <= censoring


def squared(y, prediction):
    return (y - prediction) ** 2


def log_loss(y, p):
    return -np.log(np.maximum(p[np.arange(len(y)), y] if p.ndim == 2 else np.where(y, p, 1 - p), 1e-4))


def cox_loss(y, log_hazard):
    capped = np.minimum(log_hazard, np.log(-np.log(1e-4) / y[0]))
    return y[0] * np.exp(capped) - y[1] * capped


def censoring_weighted_brier(y, p):
    seen = y[1] | (y[0] > 0.7)
    return seen / (1 - np.minimum(y[0], 0.7) / 4) * ((y[0] > 0.7) - p) ** 2


@dataclass(frozen=True)
class Scenario:
    model: Callable
    outcome: Callable  # (rng, X) -> y
    true_loss: Callable
    options: dict = field(default_factory=dict)
    sampling: str = "simple"

    def sample(self, rng, n, shape):
        """X, y and the call's keywords."""
        latents, keywords = SHAPES[shape].latents(rng, (n, 20)), {}
        if self.sampling == "clustered":  # five visits, each of which keeps most of the patient's latents
            keywords["clusters"] = np.arange(n) // 5
            kept = rng.random((n, 20)) < 0.8
            latents = np.where(kept, SHAPES[shape].latents(rng, (n // 5, 20))[keywords["clusters"]], latents)
        elif (
            self.sampling == "weighted"
        ):  # rows with a positive first latent are three times as likely to be seen
            latents = SHAPES[shape].latents(rng, (4 * n, 20))
            chance = np.where(latents[:, 0] > 0, 0.9, 0.3)
            seen = np.flatnonzero(rng.random(4 * n) < chance)[:n]
            latents, keywords["sample_weight"] = latents[seen], 1 / chance[seen]
        X = SHAPES[shape].marginal(latents @ ROOT)
        y = self.outcome(rng, X)
        if self.sampling == "clustered":
            y = y + rng.standard_normal(n // 5)[keywords["clusters"]]
        return X, y, keywords

    def truth(self, shape, rows=1_000_000):
        rng = np.random.default_rng(2**20)
        X = SHAPES[shape].marginal(SHAPES[shape].latents(rng, (rows, LIVE)) @ ROOT[:LIVE, :LIVE])
        y, in_order = self.outcome(rng, X), np.sort(X, axis=0)
        scores = special.ndtri((stats.rankdata(X, axis=0) - 0.5) / rows)
        root, spread = linalg.sqrtm(np.corrcoef(scores.T)).real, scores.std(axis=0)
        latents = (scores - scores.mean(axis=0)) / spread @ linalg.inv(root)
        steps, rises = rng.permuted(latents, axis=0) - latents, []
        for j in range(LIVE):
            ranks = special.ndtr(scores + np.outer(steps[:, j], root[j] * spread)) * rows
            moved = np.take_along_axis(in_order, np.minimum(ranks.astype(int), rows - 1), axis=0)
            rises.append(np.mean(self.true_loss(y, self.model(moved)) - self.true_loss(y, self.model(X))))
        return root**2 @ rises / 2


def regression(model, **keywords):
    return Scenario(model, lambda rng, X: noisy(rng, model(X)), squared, **keywords)


SCENARIOS = {
    "linear": regression(linear),
    "non-linear": regression(non_linear),
    "binary": Scenario(probability, lambda rng, X: rng.random(len(X)) < probability(X), log_loss),
    "multiclass": Scenario(
        three_classes,
        lambda rng, X: (rng.random((len(X), 1)) > three_classes(X).cumsum(axis=1)[:, :2]).sum(axis=1),
        log_loss,
    ),
    "survival, Cox": Scenario(risk, lambda rng, X: censored(rng, risk(X)), cox_loss),
    "survival, Brier": Scenario(
        survives,
        lambda rng, X: censored(rng, risk(X)),
        censoring_weighted_brier,
        {"loss": SurvivalBrier(0.7)},
    ),
    "weighted": regression(linear, sampling="weighted"),
    "clustered": regression(linear, sampling="clustered"),
}
