"""Disentangled feature importance under entropic optimal transport."""

from dataclasses import dataclass

import numpy as np

from unbraid._utils.validation import number_between
from unbraid.explainers import meanings
from unbraid.explainers.gaussian import OTExplainer
from unbraid.maps.backbone import Backbone
from unbraid.maps.base import FittedMap
from unbraid.maps.coupling import CouplingPart, fits_a_coupling
from unbraid.maps.data import MapData
from unbraid.maps.learned import MEMBERS, curved_blocks, random_folds, with_members


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EOTExplainer(OTExplainer):
    """Disentangled importance, with a Sinkhorn coupling in each small block that whitening leaves dependent.

    The other columns get `OTExplainer`'s map.

    Parameters
    ----------
    epsilon : float, optional
        The coupling's entropy, in squared standard deviations. By default 3.5% of the block's median squared
        distance. Scores shrink by a share of about epsilon / 2.

    Examples
    --------
    >>> from unbraid.datasets import curved_pairs
    >>> study = curved_pairs(d=4, random_state=0)
    >>> EOTExplainer(study.model, cv="prefit")(study.X, study.y).conf_int().reject_null.tolist()
    [True, True, False, False]
    """

    epsilon: float | None = None

    meaning = meanings.LEARNED

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epsilon is not None:
            number_between("epsilon", self.epsilon, 0, np.inf)

    def _fit_map(self, data: MapData) -> FittedMap:
        backbone, folds = Backbone(data, self.structure), random_folds(data)
        blocks = curved_blocks(backbone, lambda block: fits_a_coupling(block, data), "coupling")
        members = [
            CouplingPart(blocks, data.subset(folds != member), backbone.covariates, self.epsilon)
            for member in range(MEMBERS if blocks else 0)
        ]
        return with_members(backbone, members, folds)
