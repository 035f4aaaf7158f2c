"""Disentangled feature importance under Gaussian optimal transport."""

from dataclasses import dataclass

from unbraid.explainers.base import Explainer
from unbraid.maps.base import Assignment, FittedMap, MapData
from unbraid.maps.gaussian import GaussianPart
from unbraid.maps.standardise import adjustment


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OTExplainer(Explainer):
    def _fit_map(self, data: MapData, explained_rows: int) -> FittedMap:
        return FittedMap([Assignment(GaussianPart([data.movable], data, adjustment(data)))])
