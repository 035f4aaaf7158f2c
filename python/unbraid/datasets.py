"""Simulated data whose true importance is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from unbraid._utils.arrays import Floats, Indices
from unbraid._utils.validation import whole_number

__all__ = ["Simulation", "block_correlation", "curved_pairs", "genizi", "linear_blocks", "paper_design"]

Seed = int | np.random.Generator | None


@dataclass(frozen=True, eq=False)
class Simulation:
    """Rows, and the truth behind them.

    Attributes
    ----------
    X, y : ndarray
    model : callable
        The true regression function.
    active, bystanders, nulls : ndarray
        Features that the outcome depends on, those that are only dependent on them, and the rest.
    importance : ndarray or None
        The true `phi_X` under squared loss and Gaussian OT, where it has a closed form.
    """

    X: Floats
    y: Floats
    model: Callable[[Floats], Floats]
    active: Indices
    bystanders: Indices
    nulls: Indices
    importance: Floats | None = None


def block_correlation(d: int, block_size: int, rho: float) -> Floats:
    """Correlation `rho` within consecutive blocks, and none between them."""
    block = np.arange(d) // block_size
    return np.where(np.eye(d, dtype=bool), 1.0, rho * (block[:, None] == block))


def genizi(covariance: Floats, coefficients: Floats) -> Floats:
    """Genizi's decomposition of a linear model's variance, which is its disentangled importance."""
    deviation = np.sqrt(np.diag(covariance))
    values, vectors = linalg.eigh(covariance / np.outer(deviation, deviation))
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    return root**2 @ (root @ (deviation * coefficients)) ** 2


def _blocks(rng: np.random.Generator, n: int, d: int, block_size: int, rho: float | Floats) -> Floats:
    if not 0 <= np.min(rho) <= np.max(rho) <= 1:
        raise ValueError(f"rho must be from 0 to 1, not {np.max(rho) if np.min(rho) >= 0 else np.min(rho)}")
    by_block = rng.standard_normal((whole_number("n", n, 1), -(-d // block_size)))
    shared = by_block[:, np.arange(d) // block_size]
    return np.sqrt(rho) * shared + np.sqrt(1 - rho) * rng.standard_normal((n, d))


def _simulation(
    rng: np.random.Generator,
    X: Floats,
    model: Callable[[Floats], Floats],
    active: Indices,
    block_size: int,
    noise: float,
    importance: Floats | None = None,
) -> Simulation:
    features = np.arange(X.shape[1])
    live = features[np.isin(features // block_size, active // block_size)]
    y = model(X) + noise * rng.standard_normal(len(X))
    return Simulation(
        X, y, model, active, np.setdiff1d(live, active), np.setdiff1d(features, live), importance
    )


def linear_blocks(
    n: int = 500,
    d: int = 20,
    *,
    rho: float = 0.8,
    block_size: int = 5,
    coefficients: Floats | None = None,
    noise: float = 1.0,
    random_state: Seed = None,
) -> Simulation:
    """A linear outcome on Gaussian blocks. By default it depends on the first two features of the first block."""
    rng, beta = np.random.default_rng(random_state), np.zeros(d)
    given = np.array([1.0, 0.5]) if coefficients is None else np.asarray(coefficients, dtype=np.float64)
    beta[: len(given)] = given
    pieces = np.split(beta, np.arange(block_size, d, block_size))
    importance = np.concatenate([genizi(block_correlation(len(b), block_size, rho), b) for b in pieces])
    X = _blocks(rng, n, d, block_size, rho)
    return _simulation(
        rng, X, lambda rows: np.asarray(rows) @ beta, np.flatnonzero(beta), block_size, noise, importance
    )


def _paper_model(X: Floats) -> Floats:
    x = np.asarray(X).T
    return np.where(x[2] > 0, np.arctan(x[0] + x[1]), np.sin(x[3] * x[4]))


def paper_design(
    n: int = 200, rho: float = 0.8, *, mixture: bool = False, random_state: Seed = None
) -> Simulation:
    """The Flow-DFI paper's design: 50 features in five blocks of ten.

    y = arctan(x0 + x1) 1[x2 > 0] + sin(x3 x4) 1[x2 < 0] + N(0, 1). With `mixture`, a row has correlation `rho`
    with probability 0.2 and otherwise 0.2; the blocks then share that choice, so they are only uncorrelated.
    """
    rng = np.random.default_rng(random_state)
    correlation = np.where(rng.random((n, 1)) < 0.2, rho, 0.2) if mixture else rho
    return _simulation(rng, _blocks(rng, n, 50, 10, correlation), _paper_model, np.arange(5), 10, 1.0)


def _first_feature(X: Floats) -> Floats:
    return np.asarray(X)[:, 0]


def curved_pairs(n: int = 1000, d: int = 10, *, noise: float = 1.0, random_state: Seed = None) -> Simulation:
    """Independent pairs that are uncorrelated but dependent: x1 = 0.9 (x0^2 - 1) / sqrt(2) + 0.44 N(0, 1).

    The outcome is x0 plus noise, so the total importance under a linear map is 1.
    """
    rng = np.random.default_rng(random_state)
    X = rng.standard_normal((n, whole_number("d", d, 2)))
    X[:, 1::2] = 0.9 * (X[:, : d - 1 : 2] ** 2 - 1) / np.sqrt(2) + 0.44 * X[:, 1::2]
    return _simulation(rng, X, _first_feature, np.array([0]), 2, noise)
