"""Checks that can fail: are the latents independent, and do independent latents decode to data like ours?"""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.spatial import distance

from unbraid._core import core
from unbraid._utils.arrays import Floats, Indices, generator
from unbraid.maps.base import Assignment, Part, Rows
from unbraid.maps.layout import Layout
from unbraid.maps.perturbation import shifted
from unbraid.maps.quality import DCOR_CUTS, MMD_CUTS, Diagnostics
from unbraid.maps.standardise import moments, scaled

_MAX_COORDINATES = 160
_MMD_ROWS = 1000


@dataclass(frozen=True)
class MapCheck:
    """What is needed to diagnose a map later, without the table or the model."""

    assignments: list[Assignment]
    rows: Rows
    importance: Floats  # of each column of the table
    threads: int

    def __call__(self) -> Diagnostics | None:
        if not any(assignment.part.per_column for assignment in self.assignments):
            return None
        data = self.assignments[0].part.data
        latents, decoded = self._latents_and_decoded()
        columns = np.array(sorted(latents, key=lambda column: -self.importance[column]))
        widths = np.array([latents[column].shape[1] for column in columns])
        columns = np.sort(
            columns[: max(2, np.searchsorted(np.cumsum(widths), _MAX_COORDINATES, side="right"))]
        )
        squared = _pair_dependence([latents[column] for column in columns], self.threads)
        dcor, names = np.sqrt(np.maximum(squared, 0)), tuple(data.names[column] for column in columns)

        pairs = np.triu_indices(len(columns), 1)
        median, worst, label_from, worst_pair, subsets = 0.0, 0.0, 0.0, None, [columns]
        if len(pairs[0]):
            first, second = (side[squared[pairs].argmax()] for side in pairs)
            median = np.median(dcor[pairs])
            worst = dcor[first, second]
            worst_pair = (names[first], names[second])
            # Under independence, n times the squared statistic lies below a centred chi-square.
            by_chance = self._size() * worst**2 + 1 < special.chdtri(1, 0.05 / len(pairs[0]))
            label_from = median if by_chance else worst
            subsets.append(columns[[first, second]])
        mmd = max(self._mmd(decoded, subset) for subset in subsets)
        labels = DCOR_CUTS.label(label_from), MMD_CUTS.label(mmd)
        return Diagnostics(float(median), float(worst), worst_pair, mmd, *labels, names, dcor)

    def _size(self) -> float:
        """The rows that set the level of chance dependence. A map fitted on other rows adds its own."""
        first = self.assignments[0]
        fitted_on = first.part.data.rows.row_ids
        apart = first.serves is None and not np.isin(self.rows.row_ids, fitted_on).all()
        return 1 / (1 / len(self.rows) + apart / len(fitted_on))

    def _latents_and_decoded(self) -> tuple[dict[int, Floats], Floats]:
        """Each column's latent, and the rows rebuilt with each latent taken from a different row."""
        latents: dict[int, Floats] = {}
        decoded = self.rows.cells.copy()
        for position, assignment in enumerate(self.assignments):
            part, layout = assignment.part, assignment.part.layout
            served = np.arange(len(self.rows))
            if assignment.serves is not None:
                served = served[assignment.serves[self.rows.row_ids]]
            if not len(served):
                continue
            rows = self.rows[served]
            own = part.encode(rows, self.threads)
            change = part.decode(rows, _shuffled(part, own, position), self.threads) - part.decode(
                rows, own, self.threads
            )
            decoded[served] = shifted(
                decoded[served], layout.rules, np.sort(layout.columns), change[:, layout.table_order]
            )
            if part.per_column:
                for column, values in zip(
                    layout.columns, np.split(own, layout.latent_starts[1:-1], axis=1), strict=True
                ):
                    latents.setdefault(column, np.zeros((len(self.rows), values.shape[1])))[served] = values
        return latents, decoded

    def _mmd(self, decoded: Floats, columns: Indices) -> float:
        layout = Layout([columns], self.assignments[0].part.data.rules)
        real, made = (
            layout.coordinates(cells[:: -(-len(cells) // _MMD_ROWS)]) for cells in (self.rows.cells, decoded)
        )
        scale = moments(real, np.ones(len(real)))
        return discrepancy(*(np.nan_to_num(scaled(values, *scale)) for values in (real, made)))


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
