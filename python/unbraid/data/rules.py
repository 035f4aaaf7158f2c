"""What each column can hold.

A *cell* is a number, or a level's position for a discrete column; NaN is missing. A nominal column has one
*coordinate* for each level, and any other column has one. Where being missing is scored, that has a last
coordinate of its own.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from unbraid._utils.arrays import Flags, Floats, Indices


class Kind(IntEnum):
    REAL = 0
    SINGLE = 1
    INTEGER = 2
    ORDINAL = 3
    NOMINAL = 4


@dataclass(frozen=True)
class ColumnRules:
    """What each column can hold."""

    kinds: Indices
    lower: Floats
    upper: Floats
    level_starts: Indices
    levels: Floats
    scores_missing: Flags  # elsewhere a missing cell stays missing, and no other becomes so

    @cached_property
    def discrete(self) -> Flags:
        return self.kinds >= Kind.ORDINAL

    @cached_property
    def level_counts(self) -> Indices:
        return np.diff(self.level_starts)

    @cached_property
    def widths(self) -> Indices:
        return np.where(self.kinds == Kind.NOMINAL, self.level_counts, 1) + self.scores_missing

    @cached_property
    def recoded(self) -> Indices:
        """The columns whose levels are not simply 0, 1, 2, ..., as those of flags and labels are."""
        owner = np.repeat(np.arange(len(self.kinds)), self.level_counts)
        return np.unique(owner[self.levels != np.arange(len(owner)) - self.level_starts[owner]])

    def values(self, cells: Floats) -> Floats:
        """Cells with each level's position replaced by its value."""
        if not len(columns := self.recoded):
            return cells
        values = cells.copy()
        values[:, columns] = self.at_levels(self.levels, cells, columns)
        return values

    def at_levels(self, entries: Floats, cells: Floats, columns: Indices) -> Floats:
        """For the cells of these discrete columns, the entry of each one's level."""
        codes = cells[:, columns]
        missing = np.isnan(codes)
        places = np.where(missing, 0, codes).astype(np.intp) + self.level_starts[columns]
        return np.where(missing, np.nan, entries[places])
