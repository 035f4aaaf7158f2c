"""Makes whitened coordinates independent two at a time, by entropic transport on a grid.

What whitening leaves is far sparser than the raw dependence, so a few rounds of disjoint pairs remove most of it.
Each pair is carried to the product of its own marginals, not to a normal law, which would pull ties apart.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from unbraid._core import core
from unbraid._utils.arrays import Flags, Floats, Indices, spaced

_SIDE, _LIMIT = 33, 4.0
_AXIS = np.linspace(-_LIMIT, _LIMIT, _SIDE)
_NODES = np.stack(np.meshgrid(_AXIS, _AXIS, indexing="ij"))
_EPSILON, _SMALLEST_EPSILON = 0.3, 0.1  # the grid cannot resolve a smaller one
_BANDWIDTH = 0.3
_SWEEPS = 60
_SUBSTEPS = 4
_ROUNDS, _TRIES = 12, 3
_SMALLEST_SPREAD = 0.5  # so that a coordinate which is nearly always tied is not magnified
_CENTRES = np.linspace(-2.4, 2.4, 7)
_DEPENDENCE_ROWS = 4000
_LEVEL = 0.01  # a needless move within a block only adds noise, so one in a round is allowed
_NEGLIGIBLE = 1.5e-4  # about what a correlation of 0.04 gives
_NEEDED_GAIN = 0.8


@dataclass(frozen=True)
class PairChain:
    """Points are coordinates x points. cpp/transport/pair_moves.hpp describes the tables."""

    centre: Floats
    spread: Floats
    pairs: Indices  # moves x 2, in the order of encoding
    encoders: Floats
    decoders: Floats

    @classmethod
    def fit(
        cls, points: Floats, weights: Floats, size: float, eligible: Flags, epsilon: float | None
    ) -> "PairChain":
        """`size` is the effective number of rows, and `eligible` marks pairs of coordinates above the diagonal."""
        centre = np.median(points, axis=1, keepdims=True)
        spread = np.maximum(np.sqrt(np.pi / 2) * np.abs(points - centre) @ weights, _SMALLEST_SPREAD)[:, None]
        points, some = (points - centre) / spread, spaced(len(weights), _DEPENDENCE_ROWS)
        some_weights = weights[some] / weights[some].sum()
        size = min(size, 1 / (some_weights @ some_weights))
        level = min(_LEVEL, 1 / max(1, eligible.sum()))
        tries, pairs, tables = _TRIES * eligible, [], []
        for _ in range(_ROUNDS):
            dependence, multiples, freedoms = _dependence(points[:, some], some_weights)
            significant = special.chdtrc(freedoms, size * dependence / multiples) < level
            candidates = (tries > 0) & significant & (dependence > _NEGLIGIBLE)
            if not candidates.any():
                break
            for pair in _strongest_disjoint(dependence, candidates):
                encoder, decoder = _coupled(
                    points[pair], weights, max(epsilon or _EPSILON, _SMALLEST_EPSILON)
                )
                moved = _moved_by(encoder, points[pair])
                if (
                    _dependence(moved[:, some], some_weights)[0][0, 1]
                    < _NEEDED_GAIN * dependence[tuple(pair)]
                ):
                    points[pair] = moved
                    pairs.append(pair)
                    tables.append((encoder, decoder))
                    tries[tuple(pair)] -= 1
                else:
                    tries[tuple(pair)] = 0
        encoders, decoders = np.reshape(tables, (-1, 2, _NODES.size)).transpose(1, 0, 2)
        return cls(centre, spread, np.array(pairs, np.intp).reshape(-1, 2), encoders, decoders)

    def carry(self, points: Floats, decoding: bool, threads: int) -> Floats:
        pairs, tables = (self.pairs[::-1], self.decoders[::-1]) if decoding else (self.pairs, self.encoders)
        moved = core.move_pairs((points - self.centre) / self.spread, pairs, tables, _SIDE, _LIMIT, threads)
        moved *= self.spread
        moved += self.centre
        return moved


def _bumps(points: Floats, centres: Floats, width: float) -> Floats:
    """Coordinates x centres x points."""
    return np.exp(-0.5 * np.square((points[:, None] - centres[:, None]) / width))


def _dependence(points: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """A weighted kernel covariance (HSIC) between all coordinates, blind to detail that the grid could not remove.

    Between independent coordinates, the number of rows times it is about a multiple of a chi-square. That multiple
    and the degrees of freedom come with it.
    """
    bumps = _bumps(points.clip(_CENTRES[0], _CENTRES[-1]), _CENTRES, _CENTRES[1] - _CENTRES[0])
    bumps = ((bumps - (bumps @ weights)[..., None]) * np.sqrt(weights)).astype(np.float32)
    flat = bumps.reshape(-1, len(weights))
    covariances = (flat @ flat.T).reshape(2 * bumps.shape[:2]).astype(np.float64)
    dependence, traces = np.square(covariances).sum(axis=(1, 3)), np.einsum("ikik->i", covariances) + 1e-12
    multiples = np.diag(dependence) / traces + 1e-12
    return dependence, np.outer(multiples, multiples), np.outer(traces / multiples, traces / multiples)


def _strongest_disjoint(dependence: Floats, candidates: Flags) -> list[list[int]]:
    chosen, taken = [], set[int]()
    for pair in np.argwhere(candidates)[np.argsort(-dependence[candidates], kind="stable")].tolist():
        if taken.isdisjoint(pair):
            chosen.append(pair)
            taken.update(pair)
    return chosen


def _coupled(points: Floats, weights: Floats, epsilon: float) -> tuple[Floats, Floats]:
    """The tables that carry two coordinates to the product of their marginals, and back."""
    bumps = _bumps(points.clip(-_LIMIT, _LIMIT), _AXIS, _BANDWIDTH)
    bumps = bumps / bumps.sum(axis=1, keepdims=True) + 1e-5
    joint = (bumps[0] * weights) @ bumps[1].T
    joint /= joint.sum()
    product = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    joint = 0.98 * joint + 0.02 * product  # a fresh row may fall where none of these did
    # Subtracting the coupling of the product with itself cancels the shrinkage that entropy brings.
    velocity = _table(_barycentres(product, joint, epsilon) - _barycentres(product, product, epsilon))
    return _followed(-velocity), _followed(velocity)


def _barycentres(source: Floats, target: Floats, epsilon: float) -> Floats:
    """Where the entropic coupling sends each node on average.

    On a grid the kernel acts along one axis at a time, so a sweep costs far less than in the general solver. The
    sweeps need not converge, since a move is kept only if it helps.
    """
    kernel, scaling = np.exp(-(np.subtract.outer(_AXIS, _AXIS) ** 2) / epsilon), np.ones_like(target)
    for _ in range(_SWEEPS):
        scaling = target / (kernel @ (source / (kernel @ scaling @ kernel)) @ kernel)
    return (kernel @ (scaling * _NODES) @ kernel) / (kernel @ scaling @ kernel)


def _followed(velocity: Floats) -> Floats:
    """The table of following a velocity for unit time. Unlike one step, that is undone by going backward."""
    start = points = _NODES.reshape(2, -1)
    for _ in range(_SUBSTEPS):
        halfway = _moved_by(velocity / (2 * _SUBSTEPS), points)
        points = points + _moved_by(velocity / _SUBSTEPS, halfway) - halfway
    return _table(points - start)


def _table(displacements: Floats) -> Floats:
    return displacements.reshape(2, -1).T.ravel()


def _moved_by(table: Floats, points: Floats) -> Floats:
    return core.move_pairs(points, np.arange(2), table[None], _SIDE, _LIMIT, 1)
