"""Finds blocks of dependent columns, from tests of every pair with the family-wise error held."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components

from unbraid._utils.arrays import Floats, Indices, runs, spaced
from unbraid.maps.data import MapData
from unbraid.maps.layout import Layout

_LEVEL = 0.05
_TEST_ROWS = 5000
_MAX_NEIGHBOURS = 24


@dataclass(frozen=True)
class Edges:
    """Dependent pairs of a layout's latents."""

    first: Indices
    second: Indices
    strength: Floats  # the statistic, as a multiple of its critical value

    def above(self, strength: Floats) -> "Edges":
        kept = self.strength > strength
        return Edges(self.first[kept], self.second[kept], self.strength[kept])


def _orthonormal_terms(values: Floats, weights: Floats, degree: int) -> np.ndarray:
    """For each coordinate, orthonormal polynomials (coordinates x degree x rows), zero where none is left.

    Above degree 1 they are in the ranks, which bounds them and so keeps the chi-square's far tail accurate.
    """
    values, root = values.T, np.sqrt(weights / weights.sum()).astype(np.float32)
    if degree > 1:
        ranks = (np.searchsorted(np.sort(row), [row - 1e-9, row + 1e-9]).sum(axis=0) for row in values)
        values = np.array(list(ranks)) / values.shape[1] - 1
    terms = np.zeros((len(values), degree + 1, values.shape[1]), np.float32)
    terms[:, 0] = root
    for power in range(1, degree + 1):
        term = terms[:, power - 1] * values.astype(np.float32)
        for _ in range(2):  # a second pass removes what rounding left of the first
            term -= np.einsum("ck,ckr->cr", np.einsum("ckr,cr->ck", terms[:, :power], term), terms[:, :power])
        length = np.linalg.norm(term, axis=1, keepdims=True)
        terms[:, power] = term / np.where(length > 1e-4, length, np.inf)
    return np.ascontiguousarray(terms[:, 1:])


def dependent_pairs(
    values: Floats, layout: Layout, data: MapData, degree: int, within_blocks: bool = False
) -> Edges:
    """Degree 1 tests correlation; higher degrees also see curves, rings and funnels.

    The statistic is n times the summed squared correlations of two coordinates' polynomials. Each coordinate
    keeps only its strongest neighbours, which connects the same blocks in bounded memory.
    """
    chosen = spaced(len(values), _TEST_ROWS)
    size = data.subset(chosen).size
    terms = _orthonormal_terms(values[chosen], data.rows.weights[chosen], degree)
    counts = terms.any(axis=2).sum(axis=1)
    spans = layout.block_starts if within_blocks else np.array([0, layout.width])
    pairs = max(1, (np.diff(spans) * (np.diff(spans) - 1)).sum() // 2)
    if degree == 1:  # a squared correlation has an exact beta distribution
        critical = np.full(2, special.betainccinv(0.5, max(size - 2, 1) / 2, _LEVEL / pairs))
    else:
        critical = special.chdtri(np.maximum(np.arange(degree**2 + 1), 1), _LEVEL / pairs) / size

    found, critical = [], critical.astype(np.float32)
    for begin, end in itertools.pairwise(spans):
        for run in runs(end - begin, (1 << 23) // (degree**2 * (end - begin))):
            own, later = slice(begin + run.start, begin + run.stop), slice(begin + run.start, end)
            squares = np.square(terms[own].reshape(-1, len(chosen)) @ terms[later].reshape(-1, len(chosen)).T)
            if degree > 1:
                squares = squares.reshape(-1, degree, end - own.start, degree).sum(axis=(1, 3))
            squares /= critical[np.outer(counts[own], counts[later])] if degree > 1 else critical[1]
            hits = squares > 1
            hits &= layout.latent_of[own, None] < layout.latent_of[later]
            for row in np.flatnonzero(hits.sum(axis=1) > _MAX_NEIGHBOURS):
                hits[row] &= (
                    squares[row] >= np.partition(squares[row, hits[row]], -_MAX_NEIGHBOURS)[-_MAX_NEIGHBOURS]
                )
            first, second = np.nonzero(hits)
            found.append(
                (layout.latent_of[own][first], layout.latent_of[later][second], squares[first, second])
            )
    return Edges(*map(np.concatenate, zip(*found, strict=True)))


def connected_blocks(edges: Edges, layout: Layout, widest: int | None = None) -> list[Indices]:
    """The layout's columns in blocks. One with over `widest` coordinates is cut at its weakest links."""
    count = len(layout.columns)
    graph = sparse.coo_array((edges.strength, (edges.first, edges.second)), shape=(count, count))
    labels = connected_components(graph, directed=False)[1]
    if widest is not None:
        too_wide = np.bincount(labels, layout.widths)[labels] > widest
        sets, widths = DisjointSet(np.flatnonzero(too_wide).tolist()), layout.widths.tolist()
        order = np.argsort(-edges.strength, kind="stable")
        order = order[too_wide[edges.first[order]]]
        for first, second in zip(edges.first[order].tolist(), edges.second[order].tolist(), strict=True):
            first, second = sets[first], sets[second]
            if first != second and (width := widths[first] + widths[second]) <= widest:
                sets.merge(first, second)
                widths[sets[first]] = width
        labels[too_wide] = [count + sets[latent] for latent in np.flatnonzero(too_wide).tolist()]
    order = np.argsort(labels, kind="stable")
    blocks = np.split(layout.columns[order], np.flatnonzero(np.diff(labels[order])) + 1)
    return sorted(blocks, key=lambda block: block[0])
