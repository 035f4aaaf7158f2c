"""What flows and couplings share: which blocks need them, and cross-fitting, since both can overfit."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from unbraid._utils.arrays import Floats, Indices, generator, ranges, starts_of
from unbraid.maps.backbone import Backbone
from unbraid.maps.base import Assignment, FittedMap, Transport
from unbraid.maps.blocks import connected, members
from unbraid.maps.data import MapData
from unbraid.maps.error import MapError, NoInfluence, Sensitivity
from unbraid.maps.gaussian import GaussianPart
from unbraid.maps.layout import Layout
from unbraid.maps.links import Terms, find_links
from unbraid.maps.perturbation import Form

MEMBERS = 3  # each is fitted without one fold of the rows, and is used for that fold
MIN_UNITS = 30
_MAX_COORDINATES = 400
_WIDEST_FLOW = 128
_BEYOND_CHANCE = 1.4  # times the critical value


class LearnedPart(Transport):
    """One of the `MEMBERS`. Their disagreement measures their error."""

    form = Form.SHIFTS

    def error(self, importance: Floats, sensitivity: Sensitivity, total: float, threads: int) -> MapError:
        return MapError.of_blocks(NoInfluence.JACKKNIFE, importance, self.layout, self.data)


def fits_a_flow(block: Indices, data: MapData) -> bool:
    return bool(data.rules.widths[block].sum() <= min(_WIDEST_FLOW, len(data.rows) // 5))


def curved_blocks(backbone: Backbone, fits: Callable[[Indices], bool], kind: str) -> list[Indices]:
    """The dependence blocks that whitening leaves dependent, as far as `fits` allows.

    A non-linear map over independent columns would invent dependence between them, so it never gets any.
    """
    data = backbone.data
    if data.units.max() + 1 < MIN_UNITS:
        backbone.notes.append(
            f"a {kind} needs at least {MIN_UNITS} rows or clusters, so the map is Gaussian OT."
        )
        return []
    layout = backbone.alone(data.movable)
    links = find_links(
        Terms.of(backbone.standardised(layout), layout, data, degree=4 if layout.width <= 1000 else 2)
    )
    blocks = members(connected(links, layout.widths, backbone.widest_block), layout.columns)
    # One chance link may be all that joins two blocks.
    if unfit := [block for block in blocks if not fits(block)]:
        in_unfit = np.isin(layout.columns[links.first], np.concatenate(unfit))
        links = links.above(np.where(in_unfit, _BEYOND_CHANCE, 0))
        blocks = members(connected(links, layout.widths, backbone.widest_block), layout.columns)
    blocks = [block for block in blocks if len(block) > 1]
    strengths = _left_by_whitening(blocks, backbone) if blocks else np.zeros(0)

    chosen, refused, room = [], [], _MAX_COORDINATES
    for position in np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths)]:
        block = blocks[position]
        width = data.rules.widths[block].sum()
        if fits(block) and width <= room:
            chosen.append(block)
            room -= width
        else:
            refused.append(block)
    if refused:
        names = [data.names[column] for block in refused for column in block]
        backbone.notes.append(
            f"{len(names):,} columns ({', '.join(names[:3])}, ...) are dependent beyond correlation, but in blocks "
            f"too large for a {kind} on {len(data.rows):,} rows; Gaussian OT maps them."
        )
    elif not chosen:
        backbone.notes.append("no dependence was found beyond correlation, so the map is Gaussian OT.")
    return sorted(chosen, key=lambda block: block[0])


def _left_by_whitening(blocks: list[Indices], backbone: Backbone) -> Floats:
    data = backbone.data
    whitening = GaussianPart(blocks, data, backbone.covariates)
    layout = whitening.layout
    terms = Terms.of(whitening.encode(data.rows, data.threads), layout, data, degree=4, whitened=True)
    links = find_links(terms, starts_of([len(block) for block in blocks]))
    strengths = np.zeros(len(blocks))
    np.maximum.at(strengths, layout.block_of[links.first], links.strength)
    return strengths


def random_folds(data: MapData) -> Indices:
    """The member that leaves out each of the map's rows. A cluster stays together."""
    return (generator(data.seed, "members").permutation(data.units.max() + 1) % MEMBERS)[data.units]


def with_members(backbone: Backbone, parts: Sequence[LearnedPart], folds: Indices) -> FittedMap:
    """The whole map: the `MEMBERS` parts for their columns, and the backbone for the rest."""
    data = backbone.data
    left_out_by = np.arange(data.explained_rows) % MEMBERS
    explained = data.rows.row_ids < data.explained_rows
    left_out_by[data.rows.row_ids[explained]] = folds[explained]
    learned = [
        Assignment(part, left_out_by == member, replicate=(member + 1) % MEMBERS)
        for member, part in enumerate(parts)
    ]
    return backbone.joined(learned)


class JacobianEntries:
    """The (coordinate, latent in its block) pairs of a layout, in the order of a perturbation's shifts."""

    def __init__(self, layout: Layout) -> None:
        columns = layout.columns[layout.latent_of[layout.table_order]]
        first, count = layout.reach.first[columns], layout.reach.count[columns]
        self.coordinate, self.latent = np.repeat(layout.table_order, count), ranges(first, count)
        self.own = layout.latent_of[self.coordinate] == self.latent
        every = np.arange(len(self.latent))
        self._by_latent = sparse.csr_array((np.ones(len(every)), (every, self.latent)))
        self._by_pair = sparse.csr_array(
            (np.ones(len(every)), (every, layout.pair_of(self.coordinate, self.latent)))
        )

    def weights(self, squares: Floats, share: bool) -> Floats:
        """Attribution weights from squared sensitivities (rows x pairs). With `share`, a latent's sum to 1."""
        if share:
            squares = squares + 1e-12 * self.own  # a latent that moved nothing keeps its own score
            squares /= (squares @ self._by_latent)[:, self.latent]
        return squares @ self._by_pair
