"""Gaussian optimal transport: latents are the standardised columns, whitened by the symmetric root."""

from typing import NamedTuple

import numpy as np

from unbraid._core import core
from unbraid._utils.arrays import Floats, Indices
from unbraid._utils.roots import symmetric_roots
from unbraid.data.rules import ColumnRules
from unbraid.maps.base import MapData, Part, Rows, Slopes
from unbraid.maps.layout import Layout
from unbraid.maps.perturbation import Form, Perturbation
from unbraid.maps.standardise import Projection, Standardiser


class Moments(NamedTuple):
    """All that whitening takes from the rows."""

    location: Floats
    scale: Floats
    correlation: Floats  # a block matrix


class GaussianPart(Part):
    def __init__(
        self,
        blocks: list[Indices],
        data: MapData,
        covariates: list[Projection],
        moments: Moments | None = None,
    ) -> None:
        self.data, self.layout = data, Layout(blocks, data.rules)
        layout = self.layout
        self.standardise = Standardiser(layout, data, covariates)
        if moments is not None:
            self.standardise.restate(moments.location, moments.scale)
        self.standard = standard = self.standardise(data.rows)
        correlation = (
            moments.correlation
            if moments
            else layout.products(standard * data.rows.weights[:, None], standard, data.threads)
        )
        self.moments = Moments(self.standardise.location, self.standardise.scale, correlation)
        self.spectrum, self.root, self.inverse, self.null, self.basis = symmetric_roots(
            layout.block_starts, correlation, data.threads
        )
        self.directions = layout.in_table_order(self.root * self.standardise.scale[layout.entry_rows])

        # A latent's squared Jacobians add up to its number of varying coordinates; its weights add up to 1.
        self.sizes = np.maximum(layout.by_latent((self.standardise.scale > 0).astype(np.float64)), 1)
        latent = layout.latent_of[layout.entry_columns]
        self.weights = np.bincount(
            layout.pair_of(layout.entry_rows, latent), self.root**2 / self.sizes[latent]
        )[None]

    def encode(self, rows: Rows, threads: int) -> Floats:
        standard = self.standard if rows is self.data.rows else self.standardise(rows)
        latents = self.layout.multiply(standard, self.inverse, threads)
        # Without noise in the null space, a copied column would halve its score.
        if (self.spectrum == 0).any():
            noise = rows.normals(self.layout.width, self.data.seed, "null", self.layout.columns[0])
            latents += self.layout.multiply(noise, self.null, threads)
        return latents

    def decode(self, rows: Rows, latents: Floats, threads: int) -> Floats:
        return self.layout.multiply(latents, self.root, threads) * self.standardise.scale

    def perturb(
        self, rows: Rows, rules: ColumnRules, latents: Floats, steps: Floats, threads: int
    ) -> tuple[Perturbation, Floats]:
        draws = steps.shape[2]
        moves = Perturbation(
            Form.LINES, rows.cells, rules, self.reach, draws, steps, self.latent_starts, self.directions
        )
        return moves, self.weights

    def sensitivities(self, rows: Rows, latents: Floats, slopes: Slopes, threads: int) -> dict[str, Floats]:
        sums = {
            "direction": self.layout.products(slopes.gains, slopes.levers, threads),
            "origin": self.layout.products(slopes.tilts, latents, threads),
        }
        if self.standardise.covariates:
            sums["covariates"] = self.standardise.covariates_of(rows).T @ slopes.tilts
        return sums

    def influence(self, sums: dict[str, Floats], threads: int) -> tuple[Floats, Floats]:
        layout, rows = self.layout, self.data.rows
        # Within a latent, the changes to the direction, the origin and the pool cancel.
        across = layout.latent_of[layout.entry_rows] != layout.latent_of[layout.entry_columns]
        on_latents, on_weights = core.gaussian_influence(
            layout.block_starts,
            self.spectrum,
            self.basis,
            self.standard,
            sums["direction"] * across,
            sums["origin"] * across,
            (sums["importance"] / self.sizes)[layout.latent_of],
            threads,
        )
        if "covariates" in sums:
            on_latents += self.encode(rows, threads) * (
                self.standardise.covariates_of(rows) @ sums["covariates"]
            )
        return layout.by_latent(on_latents), layout.by_latent(on_weights)
