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
from unbraid.maps.learned import WhitenedPart, over_draws, two_valued
from unbraid.maps.perturbation import Perturbation


class _Flows:
    """One bundle's networks."""

    def __init__(
        self, bundle: Bundle, parameters: dict[str, np.ndarray], whitening: GaussianPart, device: str
    ) -> None:
        self.bundle, self.device = bundle, device
        self.field = Field({name: self.tensor(value) for name, value in parameters.items()})
        self.moving = (torch.cat(self.field.layers[-1], dim=2) != 0).any(dim=2).any(dim=0)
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

    def coloured(self, whitened: np.ndarray) -> np.ndarray:
        """Undoes the whitening: from blocks x ... x coordinates to blocks x coordinates x ..."""
        blocks, *middle, width = whitened.shape
        return (self.roots @ whitened.reshape(blocks, -1, width).swapaxes(1, 2)).reshape(
            blocks, width, *middle
        )

    def solve(
        self, points: np.ndarray, tangents: np.ndarray | None, decoding: bool, threads: int
    ) -> list[np.ndarray]:
        """The points, and any tangents, carried to the other end. Both are blocks x ... x coordinates."""
        given = [self.tensor(each).flatten(1, -2) for each in (points, tangents) if each is not None]

        def solve_chunk(run: slice) -> None:
            start = [each[:, run].mT.contiguous() for each in given]
            times = 1 - decoding, decoding, self.steps
            if tangents is None and not self.moving.all():
                field = self.field.of_moving(self.moving, start[0])
                start[0][:, self.moving] = integrate(field, start[0][:, self.moving], None, *times)[0]
                end = start[0], None
            else:
                end = integrate(self.field, start[0], None if tangents is None else start[1], *times)
            for each, solved in zip(given, end, strict=False):
                each[:, run] = torch.transpose(solved, 1, 2)

        if self.moving.any():
            on_torch_threads(solve_chunk, list(runs(given[0].shape[1], self.chunk)), threads)
        return [each.cpu().numpy().reshape(points.shape) for each in given]


class FlowPart(WhitenedPart):
    def __init__(
        self,
        whitening: GaussianPart,
        networks: list[dict[str, np.ndarray]],
        share: bool,
        always_slopes: bool,
        device: str,
    ) -> None:
        super().__init__(whitening)
        self.share, self.always_slopes = share, always_slopes
        layout, pairs = self.layout, self.pairs
        # How far each pair's sensitivity is a derivative. A discrete coordinate has none, nor has a flag's latent.
        discrete = layout.rules.discrete[layout.columns[layout.latent_of]]
        discrete[layout.indicators] = True
        self.smoothness = 1.0 - discrete[pairs.coordinate]
        if not always_slopes:
            flags = two_valued(layout)[layout.latent_starts[:-1]]
            self.smoothness *= (~flags * self.data.observed(layout.columns))[pairs.latent]
        bundles = zip(bundles_of(self.layout), networks, strict=True)
        self.flows = [_Flows(bundle, parameters, whitening, device) for bundle, parameters in bundles]

    def carry(self, values: Floats, decoding: bool, threads: int) -> Floats:
        carried = np.empty_like(values)
        for flows in self.flows:
            flows.bundle.scatter(
                flows.solve(flows.bundle.gather(values), None, decoding, threads)[0], carried
            )
        return carried

    def perturb(
        self, rows: Rows, latents: Floats, steps: Floats, threads: int
    ) -> tuple[Perturbation, Floats]:
        layout, pairs, draws = self.layout, self.pairs, steps.shape[2]
        shifts = np.empty((len(rows), len(pairs.latent), draws))
        squares = np.zeros((len(rows), len(pairs.latent)))
        smoothness = self.smoothness.copy()
        block_of_pair = layout.block_of[pairs.latent]
        for flows in self.flows:
            change, slopes = self._counterfactuals(flows, latents, steps, threads)
            here = np.flatnonzero(np.isin(block_of_pair, flows.bundle.blocks))
            first = layout.block_starts[block_of_pair[here]]
            block = np.searchsorted(flows.bundle.blocks, block_of_pair[here])
            latent, coordinate = pairs.latent[here] - layout.latent_of[first], pairs.coordinate[here] - first
            places = block, coordinate, slice(None), latent
            shifts[:, here] = change[places].transpose(1, 0, 2)
            if slopes is None:
                smoothness[here] = 0
            else:
                squares[:, here] = np.square(slopes[places]).mean(axis=2).T

        # Derivatives are for a step of unit length. A value and its being missing vary by 1 to 2, as gaps are drawn.
        step_variances = np.where(
            layout.nominal | (layout.widths == 1), layout.widths, layout.by_latent(over_draws(steps))
        )
        variances = over_draws(shifts) / np.maximum(step_variances, 1e-12)[:, pairs.latent]
        weights = pairs.weights(smoothness * squares + (1 - smoothness) * variances, self.share)
        return self.moves(rows, shifts), weights

    def _counterfactuals(
        self, flows: _Flows, latents: Floats, steps: Floats, threads: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Standardised changes, and any derivatives in the latent: blocks x coordinates x rows x latents x draws."""
        bundle = flows.bundle
        own, moves = bundle.gather(latents).astype(np.float32), bundle.moves[:, None, :, None]
        moved = moves * bundle.gather(steps).astype(np.float32)[:, :, None]
        tangents = None
        if self.always_slopes or not self.share or not bundle.wide:  # derivatives double the work
            # A factor's latent has several coordinates, so its derivative is taken along the step.
            tangents = moved + 1e-6 * moves.astype(np.float32)
            tangents /= np.maximum(np.linalg.norm(tangents, axis=-1, keepdims=True), 1e-20)
        moved += own[:, :, None, None]
        decoded, *slopes = flows.solve(moved, tangents, True, threads)
        # Subtracting the row's own decoding cancels the solver's error where the step is small.
        decoded -= flows.solve(own, None, True, threads)[0][:, :, None, None]
        return flows.coloured(decoded), flows.coloured(slopes[0]) if slopes else None
