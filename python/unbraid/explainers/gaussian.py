"""Disentangled feature importance under Gaussian optimal transport."""

from dataclasses import dataclass

from unbraid._utils.validation import one_of
from unbraid.explainers.base import Explainer
from unbraid.explainers.choices import STRUCTURES
from unbraid.maps.backbone import Backbone
from unbraid.maps.base import FittedMap
from unbraid.maps.data import MapData


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OTExplainer(Explainer):
    """Disentangled importance, with latents from whitening the normal scores within each dependence block.

    Parameters
    ----------
    structure : {"auto", "dense", "blocks"}
        "auto" finds blocks of linked columns, and takes the correlation between blocks to be zero. In a wide table
        it also takes out a few shared factors and limits a block's size, as "blocks" always does. "dense" uses
        every correlation, whose noise a model with jumps turns into false discoveries.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from unbraid.datasets import linear_blocks
    >>> study = linear_blocks(random_state=0)
    >>> table = OTExplainer(LinearRegression())(study.X, study.y).conf_int(multitest_method="holm")
    >>> list(table.index[table.reject_null])
    ['x0', 'x1', 'x2', 'x3', 'x4']
    """

    structure: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("structure", self.structure, STRUCTURES)

    def _fit_map(self, data: MapData) -> FittedMap:
        return Backbone(data, self.structure).joined()
