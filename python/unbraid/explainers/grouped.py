"""What the explainers that score features or groups directly have in common."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbraid._utils.arrays import Indices
from unbraid.data.groups import read_groups
from unbraid.explainers.base import Explainer


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupedExplainer(Explainer):
    """Scores features, or groups of them, directly.

    Parameters
    ----------
    groups : dict, labels or indicator frame, optional
        Score these groups, each as a whole, in place of the features. They may overlap. A group's score is not
        the sum of its members': two near-copies score zero apart and much together.
    """

    groups: Any = None

    def _targets(self, names: list[str], movable: Indices) -> tuple[dict[int, Indices], list[str] | None]:
        """The movable columns behind each score that can be above zero, and the groups' names."""
        if self.groups is None:
            return {int(column): movable[at : at + 1] for at, column in enumerate(movable)}, None
        groups = read_groups(self.groups, names)
        members = (np.intersect1d(columns, movable) for columns in groups.values())
        return {at: columns for at, columns in enumerate(members) if len(columns)}, [
            str(name) for name in groups
        ]
