"""The verdict on a map: its statistics, the cuts that label them, and their wording."""

from dataclasses import dataclass
from typing import NamedTuple

from unbraid._utils.arrays import Floats
from unbraid._utils.messages import Message


class Cuts(NamedTuple):
    good: float
    moderate: float

    def label(self, value: float) -> str:
        return "GOOD" if value < self.good else "MODERATE" if value < self.moderate else "POOR"


DCOR_CUTS = Cuts(0.10, 0.25)
MMD_CUTS = Cuts(0.05, 0.15)


@dataclass(frozen=True)
class Diagnostics:
    """How well a map worked. A learned map is judged on rows that it was not fitted on.

    Attributes
    ----------
    median_dcor, max_dcor : float
        Bias-corrected distance correlation over pairs of latents. In a wide table, those of the most important
        features and of the others that depend most on them.
    worst_pair : tuple of str or None
        The features whose latents have `max_dcor`.
    mmd : float
        Maximum mean discrepancy between the data and decoded independent latents: the larger of that over all
        checked features and that over the worst pair.
    excess_dcor, excess_mmd : float or None
        What is left of those statistics, on the squared scale, after allowing for chance and for ties. They
        cover only the features with importance at stake, and any that depend on them. None in a result saved
        by 0.2.0.
    independence, fidelity : {"GOOD", "MODERATE", "POOR"}
        Labels for `excess_dcor` and `excess_mmd`, by `DCOR_CUTS` and `MMD_CUTS`.
    in_doubt : tuple of str
        The features in a pair whose excess is not GOOD, worst first. Their credit may be split wrongly.
    under_credited : tuple of str
        Those of them that score about zero, though they depend on a feature that does not.
    pair_features, pair_dcor : tuple of str, ndarray
        The checked features, and the distance correlation of each pair of their latents.
    """

    median_dcor: float
    max_dcor: float
    worst_pair: tuple[str, str] | None
    mmd: float
    independence: str
    fidelity: str
    pair_features: tuple[str, ...]
    pair_dcor: Floats
    excess_dcor: float | None = None
    excess_mmd: float | None = None
    in_doubt: tuple[str, ...] = ()
    under_credited: tuple[str, ...] = ()

    def describe(self, explainer: str) -> str:
        text = (
            f"Latent independence: {self.independence} (distance correlation: median {self.median_dcor:.2f}, "
            f"worst {self.max_dcor:.2f}). Fidelity: {self.fidelity} (MMD {self.mmd:.2f})."
        )
        if self.independence == "GOOD" or self.worst_pair is None:
            return text
        first, second = self.worst_pair
        text += (
            f" The map leaves {first!r} and {second!r} dependent, so credit may be split wrongly between them"
        )
        return text + (
            Message("; try {FlowExplainer} or {EOTExplainer}.") if explainer == "OTExplainer" else "."
        )
