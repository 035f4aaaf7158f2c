"""What the scoring loop needs from a map.

A map is a set of independent *parts*, each of which moves its own columns. A new map implements `Part`.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from unbraid._core import core
from unbraid._utils.arrays import Flags, Floats, Indices, ranges, seed_for
from unbraid.data.rules import ColumnRules
from unbraid.maps.layout import Layout
from unbraid.maps.perturbation import Perturbation, Reach


@dataclass(frozen=True)
class Rows:
    """Rows of a table. Their numbers key any randomness, so a row is treated alike in every batch."""

    row_ids: Indices
    cells: Floats
    weights: Floats

    def __len__(self) -> int:
        return len(self.row_ids)

    def __getitem__(self, chosen: Indices | Flags | slice) -> "Rows":
        return Rows(self.row_ids[chosen], self.cells[chosen], self.weights[chosen])

    def normalised(self) -> "Rows":
        return replace(self, weights=self.weights / self.weights.sum())

    def uniforms(self, width: int, seed: int, *purpose: str | int) -> Floats:
        return core.row_uniforms(seed_for(seed, *purpose), self.row_ids, width)

    def normals(self, width: int, seed: int, *purpose: str | int) -> Floats:
        return special.ndtri(self.uniforms(width, seed, *purpose))


@dataclass(frozen=True)
class MapData:
    """What a map is fitted on."""

    rows: Rows  # weights sum to 1
    units: Indices  # the cluster of each row
    names: list[str]
    rules: ColumnRules
    has_missing: Flags  # columns with a missing cell here or among the rows to explain
    movable: Indices
    adjusters: Indices
    explained_rows: int
    seed: int
    threads: int

    def subset(self, chosen: Flags | Indices) -> "MapData":
        return replace(self, rows=self.rows[chosen].normalised(), units=self.units[chosen])

    def observed(self, columns: Indices) -> Floats:
        """The share of the rows in which each of these columns has a value."""
        shares, gappy = np.ones(len(columns)), self.has_missing[columns]
        shares[gappy] = self.rows.weights @ ~np.isnan(self.rows.cells[:, columns[gappy]])
        return np.maximum(shares, 1 / len(self.rows))

    @property
    def size(self) -> float:
        """The number of independent, equally weighted rows that would be as informative."""
        return float(1 / np.square(np.bincount(self.units, self.rows.weights)).sum())


@dataclass(frozen=True)
class Slopes:
    """How a batch's predictions and scores vary with each latent. cpp/scoring/reduce.hpp describes them."""

    gains: Floats
    levers: Floats
    tilts: Floats


class Part:
    """Some columns with their latents. The defaults suit a part with one latent for each column."""

    layout: Layout
    data: MapData
    per_column = True  # whether latent j belongs to the layout's column j
    resamples = True  # whether the draws move anything

    @property
    def latent_starts(self) -> Indices:
        return self.layout.latent_starts

    @property
    def reach(self) -> Reach:
        return self.layout.reach

    @property
    def outputs(self) -> Indices:
        """The features that this part adds scores to."""
        return self.layout.columns

    def encode(self, rows: Rows, threads: int) -> Floats:
        """Latents with mean 0 and variance 1, rows x coordinates."""
        raise NotImplementedError

    def decode(self, rows: Rows, latents: Floats, threads: int) -> Floats:
        """The layout's coordinates at these latents, up to a term that depends on the row alone."""
        raise NotImplementedError

    def perturb(
        self, rows: Rows, rules: ColumnRules, latents: Floats, steps: Floats, threads: int
    ) -> tuple[Perturbation, Floats]:
        """The rows after these steps (rows x coordinates x draws), and attribution weights for all or each."""
        raise NotImplementedError

    def numbers_per_draw(self) -> int:
        """How many numbers one draw of every latent adds to a row's perturbation."""
        return int(self.latent_starts[-1])

    def attribute(self, weights: Floats, scores: Floats, threads: int) -> tuple[Floats, Floats]:
        """Latent scores as those of the outputs: after the weights share them out, and before."""
        shared = core.attribute(self.reach, weights, scores, threads)[:, self.layout.columns]
        return shared, scores if self.per_column else shared

    def weight_places(self) -> tuple[Indices, Indices] | None:
        """The feature and the latent's feature for each attribution weight."""
        reach = self.reach
        features = np.repeat(np.arange(len(reach.count)), reach.count)
        return (features, self.layout.columns[ranges(reach.first, reach.count)]) if self.per_column else None

    def sensitivities(self, rows: Rows, latents: Floats, slopes: Slopes, threads: int) -> dict[str, Floats]:
        """Sums over a batch that `influence` needs; the batches' sums are added."""
        return {}

    def influence(self, sums: dict[str, Floats], threads: int) -> tuple[Floats, Floats] | None:
        """Each fitting row's influence on each latent's importance, and on each output's through the weights."""
        return None

    def dilution(self, importance: Floats) -> Floats:
        """How many times gaps multiply the variance of the map's effect on each output.

        A filled gap looks like data but tells nothing, and a correlation rests on the rows that have both values.
        """
        if not self.per_column:
            return np.ones(len(self.outputs))
        block_of, observed = self.layout.block_of, self.data.observed(self.layout.columns)
        sources = np.maximum(importance, 1e-200)
        return (np.bincount(block_of, sources / observed) / np.bincount(block_of, sources))[
            block_of
        ] / observed

    def leaks(self, importance: Floats, total: float) -> tuple[Floats, Floats]:
        """A bound on what each output gains through the map's noise, and the share that it loses.

        With m rows behind the map, each latent passes up to 1/m of its importance to each other one in its
        block, and half of that on average. `total` is the importance of all parts together.
        """
        layout, size = self.layout, self.data.size
        gained = np.bincount(layout.block_of, np.maximum(importance, 0))[layout.block_of] / size
        gained *= self.dilution(importance)
        others = np.diff(layout.block_starts)[layout.block_of] - layout.widths
        return gained, np.minimum(others / size, 1) / 2


@dataclass(frozen=True)
class Assignment:
    """A part, and the rows of X that it serves: all of them, unless it could overfit."""

    part: Part
    serves: Flags | None = None
    # The assignment with this part fitted on other rows; the two disagree by their noise.
    rival: int | None = None


@dataclass(frozen=True)
class FittedMap:
    assignments: list[Assignment]
    notes: list[str] = field(default_factory=list)
    group_names: list[str] | None = None  # when the outputs are groups, not the table's columns
