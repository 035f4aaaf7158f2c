"""For a block too large for one coupling: Gaussian OT, followed by a chain of couplings between pairs."""

import numpy as np

from unbraid._utils.arrays import Floats
from unbraid.maps.data import Rows
from unbraid.maps.gaussian import GaussianPart
from unbraid.maps.learned import WhitenedPart, over_draws, two_valued
from unbraid.maps.pair_chain import PairChain
from unbraid.maps.perturbation import Perturbation


class PairwisePart(WhitenedPart):
    def __init__(self, whitening: GaussianPart, epsilon: float | None) -> None:
        super().__init__(whitening)
        layout, data = self.layout, self.data
        whitened = whitening.encode(data.rows, data.threads)
        # Between two indicators there is nothing to move but whole rows, from one level to another.
        smooth = ~two_valued(layout)
        self.spans = list(map(slice, layout.block_starts[:-1], layout.block_starts[1:]))
        self.chains = []
        for span in self.spans:
            owner = layout.latent_of[span]
            eligible = (owner[:, None] < owner) & (smooth[span, None] | smooth[span])
            self.chains.append(
                PairChain.fit(whitened[:, span].T.copy(), data.rows.weights, data.size, eligible, epsilon)
            )

    def carry(self, values: Floats, decoding: bool, threads: int) -> Floats:
        chains = zip(self.chains, self.spans, strict=True)
        return np.hstack([chain.carry(values[:, span].T, decoding, threads).T for chain, span in chains])

    def perturb(
        self, rows: Rows, latents: Floats, steps: Floats, threads: int
    ) -> tuple[Perturbation, Floats]:
        layout, pairs, draws = self.layout, self.pairs, steps.shape[2]
        shifts = np.empty((len(rows), len(pairs.latent), draws))
        for block, (chain, span) in enumerate(zip(self.chains, self.spans, strict=True)):
            own, owner = latents[:, span].T, layout.latent_of[span] - layout.latent_of[span.start]
            # Coordinates x rows x latents x draws.
            points = np.tile(own[:, :, None, None], (owner[-1] + 1, draws))
            points[np.arange(len(own)), :, owner] += steps[:, span].transpose(1, 0, 2)
            change = chain.carry(points.reshape(len(own), -1), True, threads).reshape(len(own), len(rows), -1)
            change -= chain.carry(own, True, threads)[..., None]
            change = layout.block(self.whitening.root, block) @ change.transpose(1, 0, 2)
            shifts[:, layout.block_of[pairs.latent] == block] = change.reshape(len(rows), -1, draws)
        weights = pairs.weights(over_draws(shifts), share=True)
        return self.moves(rows, shifts), weights
