"""Which other explainers could remove the dependence that a map leaves."""

import itertools

from unbraid._utils.arrays import Indices
from unbraid.maps.data import MapData
from unbraid.maps.learned import MIN_UNITS, can_be_learned

_STRONGEST_FIRST = ("FlowExplainer", "EOTExplainer")


def remedies(block: Indices, data: MapData, explainer: str) -> tuple[str, ...]:
    """Those stronger than `explainer` that would learn a map for this block."""
    if data.units.max() + 1 < MIN_UNITS or not can_be_learned(block, data):
        return ()
    return tuple(itertools.takewhile(lambda name: name != explainer, _STRONGEST_FIRST))
