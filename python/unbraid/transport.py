"""Entropic optimal transport."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from unbraid._core import core, thread_count
from unbraid._utils.arrays import Floats
from unbraid._utils.validation import number_between, whole_number

# Holds the dense kernel of about 8,000 x 8,000 points.
_CACHE_BYTES = 256 * 2**20


@dataclass(frozen=True, eq=False, init=False)
class PointCloud:
    """Squared Euclidean costs between two sets of points, without their matrix.

    Parameters
    ----------
    x : array-like of shape (n, d)
    y : array-like of shape (m, d)
        The points, which are copied. A vector is a set of points on a line.
    """

    x: Floats
    y: Floats

    def __init__(self, x: ArrayLike, y: ArrayLike) -> None:
        object.__setattr__(self, "x", _points(x, "x"))
        object.__setattr__(self, "y", _points(y, "y"))
        if self.x.shape[1] != self.y.shape[1]:
            raise ValueError(
                f"x and y must have the same number of columns, not {self.x.shape[1]} and {self.y.shape[1]}"
            )

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the cost matrix."""
        return len(self.x), len(self.y)


@dataclass(frozen=True, eq=False)
class Convergence:
    """How a solve ended.

    Attributes
    ----------
    converged : bool
        Whether `marginal_error` is at most the tolerance.
    iterations : int
        Iterations made. Each is one Sinkhorn step and at most one Newton step.
    marginal_error : float
        L1 distance from the returned plan's column sums to `b`, as a share of the total mass.
        The row sums are exact.
    history : ndarray of shape (iterations,)
        That error after each iteration. It jumps up whenever the solver lowers its working epsilon.
    """

    converged: bool
    iterations: int
    marginal_error: float
    history: Floats = field(repr=False)


@dataclass(frozen=True, eq=False)
class Coupling:
    """An entropic coupling: ``plan[i, j] = a[i] * b[j] * exp((f[i] + g[j] - cost[i, j]) / epsilon)``.

    Attributes
    ----------
    f : ndarray of shape (n,)
    g : ndarray of shape (m,)
        The potentials, in the units of the cost. They are finite even where a mass is zero.
    epsilon : float
    convergence : Convergence
    """

    f: Floats = field(repr=False)
    g: Floats = field(repr=False)
    epsilon: float
    convergence: Convergence
    _plan: Floats | Callable[[], Floats] = field(repr=False)

    @cached_property
    def plan(self) -> Floats:
        """The n x m plan. For a `PointCloud` it is built on first use."""
        return _read_only(self._plan() if callable(self._plan) else self._plan)


def sinkhorn(
    cost: ArrayLike | PointCloud,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    epsilon: float,
    tol: float = 1e-8,
    max_iter: int = 1000,
    n_jobs: int | None = None,
) -> Coupling:
    """Find the plan with marginals `a` and `b` that minimises ``<plan, cost> + epsilon * KL(plan | a b')``.

    Sinkhorn steps alternate with truncated Newton steps, while epsilon is lowered to its target in stages.

    Parameters
    ----------
    cost : array-like of shape (n, m), or PointCloud
        Finite costs. A `PointCloud` takes at most 256 MiB, plus memory linear in n + m.
    a : array-like of shape (n,), optional
    b : array-like of shape (m,), optional
        Non-negative masses with equal totals. Uniform by default, with the other's total or else one.
    epsilon : float
        Strength of the entropy term, in the units of the cost.
    tol : float
        Largest acceptable L1 error of the marginals, as a share of the total mass.
    max_iter : int
        Most iterations to make. A few dozen are usual.
    n_jobs : int, optional
        Threads, as in joblib, but every core by default. The result does not depend on it.

    Returns
    -------
    Coupling
        The `plan`, the potentials `f` and `g`, and the `convergence` record.

    Warns
    -----
    sklearn.exceptions.ConvergenceWarning
        If the marginals are not within `tol`.

    Examples
    --------
    >>> coupling = sinkhorn([[1000, 1001], [1001, 1000]], epsilon=1)
    >>> coupling.plan.round(4)
    array([[0.3655, 0.1345],
           [0.1345, 0.3655]])
    >>> coupling.convergence.converged
    True
    """
    epsilon, tol = number_between("epsilon", epsilon, 0, math.inf), number_between("tol", tol, 0, math.inf)
    max_iter = whole_number("max_iter", max_iter, 1)
    threads = thread_count(n_jobs)
    if not isinstance(cost, PointCloud):
        cost = _cost_matrix(cost)
    x, y = (cost.x, cost.y) if isinstance(cost, PointCloud) else (cost, None)
    a, b, total = _marginals(a, b, cost.shape)

    # Whoever holds a cost matrix can afford a kernel of the same size.
    cache_bytes = max(_CACHE_BYTES, x.nbytes)
    f, g, error, history = core.sinkhorn(x, y, a, b, epsilon, tol, min(max_iter, 2**62), cache_bytes, threads)
    convergence = Convergence(error <= tol, len(history), error, _read_only(history))
    if not convergence.converged:
        stalled = len(history) != max_iter
        remedy = "It stalled: raise epsilon or tol" if stalled else "Raise max_iter, epsilon or tol"
        warnings.warn(
            f"Sinkhorn did not converge: the marginal error is {error:.3g} after {len(history)} iterations, "
            f"and tol is {tol:.3g}. {remedy}.",
            ConvergenceWarning,
            stacklevel=2,
        )

    build_plan = partial(_build_plan, x, y, a, b, total, g, epsilon, threads)
    # A cost matrix is not copied, so its plan is built before the caller can change it.
    plan = build_plan if isinstance(cost, PointCloud) else build_plan()
    return Coupling(_read_only(f - epsilon * math.log(total)), _read_only(g), epsilon, convergence, plan)


def _build_plan(
    x: Floats, y: Floats | None, a: Floats, b: Floats, total: float, g: Floats, epsilon: float, threads: int
) -> Floats:
    plan = core.transport_plan(x, y, a, b, g, epsilon, threads)
    if total != 1:
        plan *= total
    return plan


def _read_only(array: Floats) -> Floats:
    array.flags.writeable = False
    return array


def _floats(values: ArrayLike, name: str) -> Floats:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} must have no masked entries")
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        return np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from error


def _cost_matrix(values: ArrayLike) -> Floats:
    # The core checks that the entries are finite as it reads them.
    cost = _floats(values, "cost")
    if cost.ndim != 2 or cost.size == 0:
        raise ValueError(f"cost must be a non-empty matrix or a PointCloud, but its shape is {cost.shape}")
    return cost


def _points(values: ArrayLike, name: str) -> Floats:
    points = _floats(values, name)
    if points.ndim not in (1, 2) or points.size == 0:
        raise ValueError(f"{name} must be a non-empty matrix of points, but its shape is {points.shape}")
    if not np.isfinite(points).all():
        raise ValueError(f"{name} must be finite")
    return _read_only(points.reshape(len(points), -1).copy())


def _shares(values: ArrayLike | None, name: str, size: int) -> tuple[Floats, float | None]:
    """The masses scaled to sum to one, and their total if they were given."""
    if values is None:
        return np.full(size, 1 / size), None
    masses = _floats(values, name)
    if masses.shape != (size,):
        raise ValueError(f"{name} must have shape ({size},) to match the cost, not {masses.shape}")
    if not (masses >= 0).all():
        raise ValueError(f"{name} must hold no negative mass or NaN")
    with np.errstate(over="ignore"):
        total = float(masses.sum())
    if not 0 < total < math.inf:
        raise ValueError(f"{name} must have a positive finite total, not {total}")
    return masses / total, total


def _marginals(
    a: ArrayLike | None, b: ArrayLike | None, shape: tuple[int, ...]
) -> tuple[Floats, Floats, float]:
    a_shares, a_total = _shares(a, "a", shape[0])
    b_shares, b_total = _shares(b, "b", shape[1])
    # Loose enough for masses that were normalised in single precision.
    if a_total and b_total and not math.isclose(a_total, b_total, rel_tol=1e-6):
        raise ValueError(f"a and b must have the same total mass, not {a_total:.9g} and {b_total:.9g}")
    return a_shares, b_shares, a_total or b_total or 1.0
