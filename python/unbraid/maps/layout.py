"""Where the columns, coordinates and latents of independent blocks lie."""

import itertools
from collections.abc import Sequence

import numpy as np

from unbraid._core import core
from unbraid._utils.arrays import Floats, Indices, distinct, ranges, starts_of
from unbraid.data.rules import ColumnRules, Kind
from unbraid.maps.perturbation import Reach


class Layout:
    """Latent j belongs to `columns[j]`, has as many coordinates as it does, and moves only its own block.

    A *block matrix* is block-diagonal over the coordinates, stored flat: block after block, row by row.
    """

    def __init__(self, blocks: Sequence[Indices] | Indices, rules: ColumnRules) -> None:
        self.blocks, self.rules = list(blocks), rules
        self.columns = np.concatenate(self.blocks)
        self.widths = rules.widths[self.columns]
        self.latent_starts = starts_of(self.widths)
        sizes = np.array([len(block) for block in self.blocks])
        first_latents = starts_of(sizes)
        self.block_starts = self.latent_starts[first_latents]
        self.block_of = np.repeat(np.arange(len(sizes)), sizes)  # for each latent
        self.latent_of = np.repeat(np.arange(len(self.columns)), self.widths)  # for each coordinate
        self.nominal = rules.kinds[self.columns] == Kind.NOMINAL
        is_first = np.arange(self.width) == self.latent_starts[self.latent_of]
        self.indicators = np.flatnonzero(self.nominal[self.latent_of] | ~is_first)

        first, count = np.zeros((2, len(rules.kinds)), np.intp)
        first[self.columns], count[self.columns] = first_latents[self.block_of], sizes[self.block_of]
        self.reach = Reach(first, count, len(self.columns))
        self.pair_starts = starts_of(count)

        block = self.block_of[self.latent_of]
        self.row_sizes = np.diff(self.block_starts)[block]
        self.row_starts = starts_of(self.row_sizes)
        self.entry_rows = np.repeat(np.arange(self.width), self.row_sizes)
        self.entry_columns = ranges(self.block_starts[block], self.row_sizes)
        # The coordinates in the table's order, which is the order of a perturbation.
        self.table_order = np.argsort(self.columns[self.latent_of], kind="stable")

    @property
    def width(self) -> int:
        return int(self.latent_starts[-1])

    def coordinates(self, positions: Floats) -> Floats:
        """Rows x coordinates, with indicators for a nominal column's levels and for being missing.

        A missing cell leaves its other coordinates NaN, unless it counts as a level of a nominal column.
        """
        values = positions.take(self.columns[self.latent_of], axis=1)
        if len(self.indicators):
            own, columns = values[:, self.indicators], self.columns[self.latent_of[self.indicators]]
            level = self.indicators - self.latent_starts[self.latent_of[self.indicators]]
            scored, missing = self.rules.scores_missing[columns], np.isnan(own)
            marked = np.where(scored & (level == self.rules.widths[columns] - 1), missing, own == level)
            values[:, self.indicators] = np.where(missing & ~scored, np.nan, marked)
        return values

    def origins(self, positions: Floats, filled: Floats) -> Floats:
        """The positions, with those of this layout's missing cells taken from complete coordinates."""
        origins = positions.copy()
        own = origins[:, self.columns]
        origins[:, self.columns] = np.where(np.isnan(own), filled[:, self.latent_starts[:-1]], own)
        return origins

    def by_latent(self, values: Floats) -> Floats:
        """Sums over each latent's coordinates, along the last axis."""
        if self.width == len(self.columns):
            return values
        return np.add.reduceat(values, self.latent_starts[:-1], axis=-1)

    def split(self, values: Floats) -> list[Floats]:
        """Rows x coordinates, cut into each latent's."""
        return [values[:, first:last] for first, last in itertools.pairwise(self.latent_starts.tolist())]

    def multiply(self, rows: Floats, matrix: Floats, threads: int) -> Floats:
        return core.block_multiply(self.block_starts, rows, matrix, threads)

    def products(self, left: Floats, right: Floats, threads: int) -> Floats:
        """The block matrix of left' right, over all leading axes."""
        flat = (-1, self.width)
        return core.block_products(self.block_starts, left.reshape(flat), right.reshape(flat), threads)

    def compose(self, left: Floats, right: Floats) -> Floats:
        """The product of two block matrices."""
        product, sizes = np.empty_like(left), np.diff(self.block_starts)
        for size in distinct(sizes):
            entries = self.row_starts[self.block_starts[:-1][sizes == size], None] + np.arange(size**2)
            stacked = entries.reshape(-1, size, size)
            product[stacked] = left[stacked] @ right[stacked]
        return product

    def block(self, matrix: Floats, number: int) -> Floats:
        first, last = self.block_starts[number : number + 2]
        return matrix[self.row_starts[first] : self.row_starts[last]].reshape(last - first, last - first)

    def starts_within(self, number: int) -> Indices:
        """Cuts a block's coordinates into its latents."""
        return starts_of(self.rules.widths[self.blocks[number]])

    def in_table_order(self, matrix: Floats) -> Floats:
        """A block matrix's rows, reordered as a perturbation's directions."""
        return matrix[ranges(self.row_starts[self.table_order], self.row_sizes[self.table_order])]

    def pair_of(self, coordinate: Indices, latent: Indices) -> Indices:
        """The place, among attribution weights, of a coordinate's column paired with a latent."""
        column = self.columns[self.latent_of[coordinate]]
        return self.pair_starts[column] + latent - self.reach.first[column]


def residual_projection(covariance: Floats, latent_starts: Indices) -> Floats:
    """The matrix that takes centred rows to each latent's residual from its regression on all the others."""
    precision = np.linalg.inv(covariance + 1e-4 * np.eye(len(covariance)))  # a singular matrix is ordinary
    projection = precision / np.diag(precision)
    for latent in np.flatnonzero(np.diff(latent_starts) > 1):
        own = slice(*latent_starts[latent : latent + 2])
        projection[:, own] = np.linalg.solve(precision[own, own], precision[own]).T
    return projection
