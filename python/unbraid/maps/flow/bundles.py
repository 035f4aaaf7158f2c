"""Blocks of about the same width, padded to one size so that their networks run together."""

import numpy as np

from unbraid._utils.arrays import Floats, Indices
from unbraid.maps.layout import Layout

_WIDTH_CLASSES = (2, 3, 5, 8, 12, 18, 27, 40, 60)
_WIDEST_NARROW = 12


class Bundle:
    def __init__(self, layout: Layout, blocks: Indices) -> None:
        self.blocks = blocks
        first, widths = layout.block_starts[blocks], np.diff(layout.block_starts)[blocks]
        self.live = np.arange(widths.max()) < widths[:, None]  # blocks x coordinates
        self.coordinates = np.where(self.live, first[:, None] + np.arange(widths.max()), first[:, None])
        self.wide = widths.max() > _WIDEST_NARROW  # then the flow economises
        owner = layout.latent_of[self.coordinates] - layout.latent_of[first][:, None]
        self.moves = (owner[:, None] == np.arange(owner.max() + 1)[:, None]) & self.live[:, None]

    def gather(self, values: Floats) -> Floats:
        """From rows x coordinates x ... to blocks x rows x ... x padded coordinates."""
        padded = np.moveaxis(values, 1, -1)[..., self.coordinates] * self.live
        return np.moveaxis(padded, -2, 0)

    def scatter(self, padded: np.ndarray, values: Floats) -> None:
        values[:, self.coordinates[self.live]] = padded.transpose(1, 0, 2)[:, self.live]


def bundled(widths: Indices) -> list[Indices]:
    """The blocks in each bundle, given the blocks' widths."""
    classes = np.searchsorted(_WIDTH_CLASSES, widths)
    return [np.flatnonzero(classes == size) for size in np.unique(classes)]


def bundles_of(layout: Layout) -> list[Bundle]:
    return [Bundle(layout, blocks) for blocks in bundled(np.diff(layout.block_starts))]
