"""Dependence blocks: columns that are linked move together, and no latent moves a column outside its block."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components

from unbraid._utils.arrays import Floats, Indices, distinct, starts_of
from unbraid.inference import terms as error_terms
from unbraid.maps.layout import Layout
from unbraid.maps.links import Links, Terms, find_links

_MAX_ROUNDS = 6
_MAX_SOURCES = 64  # the most important columns, from which a cut could hide importance


def connected(links: Links, widths: Indices, widest: int | None = None) -> Indices:
    """Each variable's block. One with over `widest` coordinates is cut at its weakest links."""
    count = len(widths)
    graph = sparse.coo_array((links.strength, (links.first, links.second)), shape=(count, count))
    labels = connected_components(graph, directed=False)[1]
    if widest is not None:
        too_wide = np.bincount(labels, widths)[labels] > widest
        sets, sizes = DisjointSet(np.flatnonzero(too_wide).tolist()), widths.tolist()
        order = np.argsort(-links.strength, kind="stable")
        order = order[too_wide[links.first[order]]]
        for first, second in zip(links.first[order].tolist(), links.second[order].tolist(), strict=True):
            first, second = sets[first], sets[second]
            if first != second and (size := sizes[first] + sizes[second]) <= widest:
                sets.merge(first, second)
                sizes[sets[first]] = size
        labels[too_wide] = [count + sets[latent] for latent in np.flatnonzero(too_wide).tolist()]
    return labels


def members(labels: Indices, items: Indices) -> list[Indices]:
    """The items that share each label, in the order of their first."""
    order = np.argsort(labels, kind="stable")
    return sorted(
        np.split(items[order], np.flatnonzero(np.diff(labels[order])) + 1), key=lambda block: block[0]
    )


def grown(labels: Indices, terms: Terms, widths: Indices, widest: int | None) -> Indices:
    """Joins blocks through their leading components, which show links that are too weak in any one pair."""
    variables, family = np.arange(len(terms)), len(terms) * (len(terms) - 1) // 2
    for _ in range(_MAX_ROUNDS):
        blocks = members(labels, variables)
        if len(blocks) in (1, len(terms)):
            break
        values, freedoms = zip(*(_leading_terms(terms, block) for block in blocks), strict=True)
        starts = starts_of([len(each) for each in freedoms])
        links = find_links(
            replace(terms, values=np.vstack(values), starts=starts, freedom=np.hstack(freedoms)),
            family=family,
        )
        joined = connected(links, np.array([widths[block].sum() for block in blocks]), widest)
        if len(distinct(joined)) == len(blocks):
            break
        labels = np.empty_like(labels)
        labels[np.concatenate(blocks)] = np.repeat(joined, list(map(len, blocks)))
    return labels


def _leading_terms(terms: Terms, block: Indices) -> tuple[np.ndarray, Floats]:
    own = terms.of_variables(block)
    if len(block) == 1:
        return terms.values[own], terms.freedom[own]
    variances, vectors = np.linalg.eigh(terms.values[own] @ terms.values[own].T)
    return vectors[:, -1:].T @ terms.values[own] / np.sqrt(variances[-1]), np.ones(1)


@dataclass(frozen=True)
class Cuts:
    """The correlations that a map takes to be zero: those between its blocks."""

    terms: Terms  # of the layout's columns, each by itself
    layout: Layout
    block_of: Indices  # for each column of the table

    def jump_leak(self, roughness: Floats) -> Floats:
        columns, leak = self.layout.columns, np.zeros(len(roughness))
        map_rows = 1 / float(self.terms.weights @ self.terms.weights)
        leak[columns] = error_terms.jump_leak(roughness[columns], self.block_of[columns], map_rows)
        return leak

    def hidden(self, importance: Floats, roughness: Floats) -> Floats:
        """For each column of the table, an allowance for the importance that it may miss through them."""
        terms, columns, hidden = self.terms, self.layout.columns, np.zeros(len(importance))
        sources = np.argsort(-importance[columns], kind="stable")[:_MAX_SOURCES]
        own, counts = terms.of_variables(sources), np.diff(terms.starts)[sources]
        source_columns, every = np.repeat(columns[sources], counts), np.arange(len(terms.values))
        apart = (
            np.repeat(self.block_of[columns], np.diff(terms.starts))[:, None] != self.block_of[source_columns]
        )
        by_term = error_terms.cut_allowance(
            apart * np.abs(terms.values @ terms.values[own].T),
            apart * terms.variance(every[:, None], own),
            np.maximum(importance[source_columns], 0) / np.repeat(counts, counts),
            np.maximum(roughness[source_columns], 0) / np.repeat(counts, counts),
        )
        hidden[columns] = np.add.reduceat(by_term * terms.freedom, terms.starts[:-1])
        return hidden
