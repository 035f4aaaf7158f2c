"""Which other explainers could remove the dependence that a map leaves."""

from unbraid._utils.arrays import Indices
from unbraid.maps.coupling import fits_a_coupling
from unbraid.maps.data import MapData
from unbraid.maps.learned import MIN_UNITS, fits_a_flow

_STRONGEST_FIRST = {"FlowExplainer": fits_a_flow, "EOTExplainer": fits_a_coupling}


def remedies(block: Indices, data: MapData, explainer: str) -> tuple[str, ...]:
    """Those stronger than `explainer` that would learn a map for this block."""
    found = []
    for name, fits in _STRONGEST_FIRST.items():
        if name == explainer or data.units.max() + 1 < MIN_UNITS:
            break
        if fits(block, data):
            found.append(name)
    return tuple(found)
