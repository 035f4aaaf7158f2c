"""The Gaussian map that every explainer starts from: dense, or for a wide table, factors and blocks."""

import numpy as np

from unbraid._utils.arrays import Floats, Indices
from unbraid.maps.base import Assignment
from unbraid.maps.data import MapData
from unbraid.maps.dependence import connected_blocks, dependent_pairs
from unbraid.maps.factors import FactorPart, count_factors
from unbraid.maps.gaussian import GaussianPart
from unbraid.maps.layout import Layout
from unbraid.maps.standardise import Projection, Standardiser, adjustment

STRUCTURES = ("auto", "dense", "blocks")
MAX_DENSE = 2000


class Backbone:
    def __init__(self, data: MapData, structure: str) -> None:
        self.data, self.covariates = data, adjustment(data)
        self.shared: list[Assignment] = []
        self.notes: list[str] = []
        rows, width = len(data.rows), int(data.rules.widths[data.movable].sum())
        if structure == "dense" and width > MAX_DENSE:
            raise ValueError(
                f"a dense map of {width:,} coordinates is past the limit of {MAX_DENSE:,}; use structure='auto'"
            )
        # A dense map leaks about width / (2 rows) of the importance to features that have none.
        wide = width > rows / 2 or width > max(100, rows / 5) or width > 400
        self.dense = structure == "dense" or (structure == "auto" and not wide)
        self.widest_block = int(np.clip(rows // 4, 2, 128))
        if not self.dense:
            self._find_factors(width)

    def _find_factors(self, width: int) -> None:
        data = self.data
        factors = Projection(self.alone(data.movable), data.rows, tuple(self.covariates))
        if count := count_factors(factors.variances, len(data.rows), width, self.widest_block):
            factors.keep(count)
            self.covariates.append(factors)
            self.shared.append(Assignment(FactorPart(factors, data)))

    def alone(self, columns: Indices) -> Layout:
        return Layout(columns[:, None], self.data.rules)

    def standardised(self, layout: Layout) -> Floats:
        return Standardiser(layout, self.data, self.covariates)(self.data.rows)

    def assignments(self, columns: Indices) -> list[Assignment]:
        """The shared factors, and Gaussian OT for these columns."""
        if not len(columns):
            return self.shared
        blocks = [columns]
        if not self.dense:
            layout = self.alone(columns)
            edges = dependent_pairs(self.standardised(layout), layout, self.data, degree=1)
            blocks = connected_blocks(edges, layout, self.widest_block)
            factors = sum(assignment.part.reach.latents for assignment in self.shared)
            self.notes.append(
                f"the Gaussian map has {len(blocks):,} blocks of up to {max(map(len, blocks))} columns, and "
                f"{factors} shared factor{'s' * (factors != 1)}; other correlation is taken to be zero."
            )
        return [*self.shared, Assignment(GaussianPart(blocks, self.data, self.covariates))]
