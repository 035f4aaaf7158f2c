"""How a latent's spread varies with the adjustment columns.

Normal scores squeeze a column's long tail. So where a confounder carries a row into it, the row's residual is small on
that scale, and one drawn from another row would move it much too far.
"""

import numpy as np
from scipy import special

from unbraid._utils.arrays import Flags, Floats
from unbraid.maps.data import MapData, Rows
from unbraid.maps.standardise import Projection

_LEVEL = 0.001
_SMALLEST = 0.1  # of the mean spread


class Spread:
    """A regression of each latent's size on the adjusters, kept for the `continuous` ones where it is significant."""

    def __init__(self, latents: Floats, continuous: Flags, adjusters: Projection, data: MapData) -> None:
        self.adjusters, weights, sizes = adjusters, data.rows.weights, np.abs(latents)
        sizes = sizes / np.maximum(weights @ sizes, 1e-300) - 1
        self.slopes = (adjusters(data.rows).T * weights) @ sizes  # the adjusters' terms are orthonormal
        explained = np.square(self.slopes).sum(axis=0) / np.maximum(weights @ sizes**2, 1e-300)
        self.slopes *= continuous & (data.size * explained > special.chdtri(len(self.slopes), _LEVEL))
        self.unit = np.ones(latents.shape[1])
        varies = self.slopes.any(axis=0)
        self.unit[varies] = np.sqrt(weights @ np.square(latents / self(data.rows)))[varies]

    def __call__(self, rows: Rows) -> Floats:
        """Rows x coordinates. Divided by it, the latents still have a variance of 1."""
        return self.unit * np.maximum(1 + self.adjusters(rows) @ self.slopes, _SMALLEST)
