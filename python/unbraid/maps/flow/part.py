"""Gaussian OT within each block, followed by a learned flow that removes the dependence it leaves."""

import numpy as np
import torch
from torch import Tensor

from unbraid._utils.arrays import Floats, runs, seed_for
from unbraid.maps.data import Rows
from unbraid.maps.flow.bundles import Bundle, bundles_of
from unbraid.maps.flow.field import Field
from unbraid.maps.flow.solver import integrate, steps_needed
from unbraid.maps.flow.threads import on_torch_threads
from unbraid.maps.gaussian import GaussianPart
from unbraid.maps.learned import JacobianEntries, LearnedPart
from unbraid.maps.perturbation import Form, Perturbation


class _Flows:
    """One bundle's networks."""

    def __init__(
        self, bundle: Bundle, parameters: dict[str, np.ndarray], whitening: GaussianPart, device: str
    ) -> None:
        self.bundle, self.device = bundle, device
        self.field = Field({name: self.tensor(value) for name, value in parameters.items()})
        self.roots = np.zeros((*bundle.live.shape, bundle.live.shape[1]), np.float32)
        for root, block, live in zip(self.roots, bundle.blocks, bundle.live, strict=True):
            root[np.ix_(live, live)] = whitening.layout.block(whitening.root, block)
        rng = np.random.default_rng(seed_for(whitening.data.seed, "solver"))
        noise = self.tensor(rng.standard_normal((self.roots.shape[1], 256)) * bundle.live[..., None])
        (self.steps,) = on_torch_threads(lambda points: steps_needed(self.field, points), [noise], 1)
        # On a processor, the hidden layers of a chunk should stay in cache.
        hidden = self.field.layers[0][0].shape[1]
        self.chunk = max(64, (1 << (17 if device == "cpu" else 25)) // (hidden * len(bundle.blocks)))

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def solve(
        self, points: np.ndarray, tangents: np.ndarray | None, decoding: bool, threads: int
    ) -> list[np.ndarray]:
        """The points, and any tangents, carried to the other end. Both are blocks x ... x coordinates."""
        given = [self.tensor(each).flatten(1, -2) for each in (points, tangents) if each is not None]

        def solve_chunk(run: slice) -> None:
            start = [each[:, run].mT.contiguous() for each in given]
            end = integrate(
                self.field, start[0], start[1] if len(start) > 1 else None, 1 - decoding, decoding, self.steps
            )
            for each, solved in zip(given, end, strict=False):
                each[:, run] = torch.transpose(solved, 1, 2)

        on_torch_threads(solve_chunk, list(runs(given[0].shape[1], self.chunk)), threads)
        return [each.cpu().numpy().reshape(points.shape) for each in given]


class FlowPart(LearnedPart):
    def __init__(
        self, whitening: GaussianPart, networks: list[dict[str, np.ndarray]], share: bool, device: str
    ) -> None:
        self.whitening = whitening
        self.layout = whitening.layout
        self.data = whitening.data
        self.share = share
        self.pairs = JacobianEntries(self.layout)
        bundles = zip(bundles_of(self.layout), networks, strict=True)
        self.flows = [_Flows(bundle, parameters, whitening, device) for bundle, parameters in bundles]

    def _carry(self, values: Floats, decoding: bool, threads: int) -> Floats:
        carried = np.empty_like(values)
        for flows in self.flows:
            flows.bundle.scatter(
                flows.solve(flows.bundle.gather(values), None, decoding, threads)[0], carried
            )
        return carried

    def encode(self, rows: Rows, threads: int) -> Floats:
        return self._carry(self.whitening.encode(rows, threads), False, threads)

    def decode(self, rows: Rows, latents: Floats, threads: int) -> Floats:
        return self.whitening.decode(rows, self._carry(latents, True, threads), threads)

    def perturb(
        self, rows: Rows, latents: Floats, steps: Floats, threads: int
    ) -> tuple[Perturbation, Floats]:
        layout, pairs, draws = self.layout, self.pairs, steps.shape[2]
        shifts = np.empty((len(rows), len(pairs.latent), draws))
        squares = np.empty((len(rows), len(pairs.latent)))
        block_of_pair = layout.block_of[pairs.latent]
        for flows in self.flows:
            change, slopes = self._counterfactuals(flows, latents, steps, threads)
            here = np.flatnonzero(np.isin(block_of_pair, flows.bundle.blocks))
            first = layout.block_starts[block_of_pair[here]]
            block = np.searchsorted(flows.bundle.blocks, block_of_pair[here])
            places = (
                block,
                slice(None),
                pairs.latent[here] - layout.latent_of[first],
                slice(None),
                pairs.coordinate[here] - first,
            )
            shifts[:, here] = change[places].transpose(1, 0, 2)
            squares[:, here] = np.square(slopes[places]).mean(axis=2).T

        # A discrete column has no derivative, so the variance of its decoded curve stands in.
        discrete = layout.rules.discrete[layout.columns[layout.latent_of[pairs.coordinate]]]
        discrete |= np.isin(pairs.coordinate, layout.indicators)
        squares[:, discrete] = shifts[:, discrete].var(axis=2) / layout.widths[pairs.latent[discrete]]
        shifts *= self.whitening.standardise.scale[pairs.coordinate, None]
        origins = self.whitening.standardise.origins(rows)
        moves = Perturbation(Form.SHIFTS, rows.cells, origins, self.data.scale, self.reach, draws, shifts)
        return moves, pairs.weights(squares, self.share)

    def _counterfactuals(
        self, flows: _Flows, latents: Floats, steps: Floats, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Standardised changes and their derivatives in the latent: blocks x rows x latents x draws x coordinates."""
        bundle = flows.bundle
        own, moves = bundle.gather(latents), bundle.moves[:, None, :, None]
        moved = moves * bundle.gather(steps).astype(np.float32)[:, :, None]
        # A factor's latent has several coordinates, so its derivative is taken along the step.
        tangents = moved + 1e-6 * moves.astype(np.float32)
        tangents /= np.maximum(np.linalg.norm(tangents, axis=-1, keepdims=True), 1e-20)
        decoded, slopes = flows.solve(
            own.astype(np.float32)[:, :, None, None] + moved, tangents, True, threads
        )
        # Subtracting the row's own decoding cancels the solver's error where the step is small.
        decoded -= flows.solve(own, None, True, threads)[0][:, :, None, None]
        flat = len(decoded), -1, decoded.shape[-1]
        return (decoded.reshape(flat) @ flows.roots).reshape(decoded.shape), (
            slopes.reshape(flat) @ flows.roots
        ).reshape(slopes.shape)
