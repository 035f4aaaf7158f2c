"""Square roots of correlation matrices."""

from typing import NamedTuple

import numpy as np

from unbraid._core import core
from unbraid._utils.arrays import Floats, Indices

# Beyond this, LAPACK is several times faster than Eigen. That matters twice, since neither can be interrupted.
_LARGE = 400


class Roots(NamedTuple):
    """Block matrices, but for the first. cpp/maps/gaussian.hpp describes them."""

    spectrum: Floats
    root: Floats
    inverse: Floats
    null: Floats
    basis: Floats


def symmetric_roots(block_starts: Indices, correlation: Floats, threads: int) -> Roots:
    if len(block_starts) == 2 and (side := block_starts[1]) > _LARGE:
        values, vectors = np.linalg.eigh(correlation.reshape(side, side))
        basis = vectors.ravel()
    else:
        values, basis = core.block_eigen(block_starts, correlation, threads)
    return Roots._make([*core.gaussian_roots(block_starts, values, basis, threads), basis])


def any_root(correlation: Floats, threads: int) -> Floats:
    """A matrix R with R'R equal to this one, which may be singular."""
    side = len(correlation)
    if side > _LARGE:
        return np.linalg.cholesky(correlation + 1e-14 * side * np.eye(side)).T.astype(np.float64)
    return symmetric_roots(np.array([0, side]), correlation, threads).root.reshape(side, side)
