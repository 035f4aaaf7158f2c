"""Checks that can fail: are the latents independent, and do independent latents decode to data like ours?"""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.spatial import distance

from unbraid._core import core
from unbraid._utils.arrays import Floats, generator
from unbraid.maps.base import Assignment, Part, Transport
from unbraid.maps.data import Rows
from unbraid.maps.layout import Layout
from unbraid.maps.perturbation import shifted
from unbraid.maps.quality import DCOR_CUTS, MMD_CUTS, Diagnostics
from unbraid.maps.standardise import moments, scaled

_MAX_COORDINATES = 160
_MMD_ROWS = 1000


@dataclass(frozen=True, eq=False)
class MapCheck:
    """A bounded sample of what a map did, from which `diagnostics` can be computed later. Plain data.

    Each list has an entry for each checked feature, with a column for each of its coordinates.
    """

    names: tuple[str, ...]
    latents: list[Floats]
    real: list[Floats]
    decoded: list[Floats]  # the same rows, rebuilt with each latent taken from a different row
    size: float  # the rows that set the level of chance dependence
    threads: int

    @classmethod
    def of(
        cls, assignments: list[Assignment], rows: Rows, importance: Floats, threads: int
    ) -> "MapCheck | None":
        """`importance` is that of each column of the table. The most important ones are checked."""
        if not any(isinstance(each.part, Transport) for each in assignments):
            return None
        data, stride = assignments[0].part.data, -(-len(rows) // _MMD_ROWS)
        latents, decoded = _latents_and_decoded(assignments, rows, stride, threads)
        columns = np.array(sorted(latents, key=lambda column: -importance[column]))
        count = np.searchsorted(np.cumsum(data.rules.widths[columns]), _MAX_COORDINATES, side="right")
        layout = Layout([np.sort(columns[: max(2, count)])], data.rules)
        # A map fitted on other rows adds its own chance dependence.
        apart = assignments[0].held_out is None and not np.isin(rows.row_ids, data.rows.row_ids).all()
        return cls(
            tuple(data.names[column] for column in layout.columns),
            [latents[column].copy() for column in layout.columns],
            layout.split(layout.coordinates(rows.positions[::stride])),
            layout.split(layout.coordinates(data.scale.positions(decoded, threads))),
            1 / (1 / len(rows) + apart / len(data.rows)),
            threads,
        )

    def diagnostics(self) -> Diagnostics:
        squared = _pair_dependence(self.latents, self.threads)
        dcor, pairs = np.sqrt(np.maximum(squared, 0)), np.triu_indices(len(self.names), 1)
        median, worst, label_from, worst_pair = 0.0, 0.0, 0.0, None
        mmd = discrepancy(np.hstack(self.real), np.hstack(self.decoded))
        if len(pairs[0]):
            first, second = (side[squared[pairs].argmax()] for side in pairs)
            median, worst = float(np.median(dcor[pairs])), float(dcor[first, second])
            worst_pair = self.names[first], self.names[second]
            # Under independence, n times the squared statistic lies below a centred chi-square.
            by_chance = self.size * worst**2 + 1 < special.chdtri(1, 0.05 / len(pairs[0]))
            label_from = median if by_chance else worst
            real, made = (np.hstack([each[first], each[second]]) for each in (self.real, self.decoded))
            mmd = max(mmd, discrepancy(real, made))
        labels = DCOR_CUTS.label(label_from), MMD_CUTS.label(mmd)
        return Diagnostics(median, worst, worst_pair, mmd, *labels, self.names, dcor)


def _latents_and_decoded(
    assignments: list[Assignment], rows: Rows, stride: int, threads: int
) -> tuple[dict[int, Floats], Floats]:
    """Each column's latent, and one row in `stride` rebuilt with each latent taken from a different row."""
    latents: dict[int, Floats] = {}
    decoded = rows.cells[::stride].copy()
    for position, assignment in enumerate(assignments):
        part, held_out = assignment.part, assignment.held_out
        used = np.arange(len(rows)) if held_out is None else np.flatnonzero(held_out[rows.row_ids])
        if not (isinstance(part, Transport) and len(used)):
            continue
        layout, own, kept = part.layout, part.encode(rows[used], threads), used % stride == 0
        if kept.any():
            some, places = rows[used[kept]], used[kept] // stride
            change = part.decode(some, _shuffled(part, own, position)[kept], threads)
            change -= part.decode(some, own[kept], threads)
            origins = np.nan_to_num(part.data.scale.positions(decoded[places], threads))
            decoded[places] = shifted(
                decoded[places],
                origins,
                part.data.scale,
                np.sort(layout.columns),
                change[:, layout.table_order],
            )
        for column, values in zip(layout.columns, layout.split(own), strict=True) if part.per_column else ():
            if held_out is None:
                latents[column] = values
            else:
                latents.setdefault(column, np.zeros((len(rows), values.shape[1])))[used] = values
    return latents, decoded


def _shuffled(part: Part, latents: Floats, position: int) -> Floats:
    donors = np.tile(np.arange(len(latents)), (part.reach.latents, 1))
    donors = generator(part.data.seed, "diagnostics", position).permuted(donors, axis=1)
    return np.take_along_axis(latents, np.repeat(donors, np.diff(part.latent_starts), axis=0).T, axis=0)


def _pair_dependence(latents: list[Floats], threads: int) -> Floats:
    """Squared distance correlations between latents: for factors, the largest over their coordinates."""
    starts = np.cumsum([0] + [values.shape[1] for values in latents[:-1]])
    squared = core.distance_correlations(np.hstack(latents), threads)
    return np.maximum.reduceat(np.maximum.reduceat(squared, starts, axis=0), starts, axis=1)


def discrepancy(real: Floats, made: Floats) -> float:
    """The root of the unbiased squared MMD, under a Gaussian kernel as wide as the data's median distance."""
    scale = moments(real, np.ones(len(real)))
    real, made = (np.nan_to_num(scaled(values, *scale)) for values in (real, made))
    within = distance.pdist(real, "sqeuclidean")
    if not (within > 0).any():
        return 0.0
    width = np.median(within[within > 0])
    across = np.exp(-distance.cdist(real, made, "sqeuclidean") / width)
    # Row i of each shares its covariates, so those pairs are left out.
    between = (across.sum() - np.trace(across)) / (across.size - len(across))
    squared = (
        np.exp(-within / width).mean()
        + np.exp(-distance.pdist(made, "sqeuclidean") / width).mean()
        - 2 * between
    )
    return float(np.sqrt(max(squared, 0)))
