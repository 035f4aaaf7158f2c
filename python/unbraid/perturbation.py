"""The record through which maps and evaluators meet. cpp/perturbation.hpp gives the layouts.

A *cell* is a number, or a level's position for a discrete column; NaN is missing. A nominal column has one
*coordinate* for each level, and any other column has one.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np

from unbraid._core import core
from unbraid.arrays import Floats, Indices


class Kind(IntEnum):
    REAL = 0
    SINGLE = 1
    INTEGER = 2
    ORDINAL = 3
    NOMINAL = 4


class Form(IntEnum):
    LINES = 0
    SHIFTS = 1


@dataclass(frozen=True)
class ColumnRules:
    """What each column can hold."""

    kinds: Indices
    lower: Floats
    upper: Floats
    level_starts: Indices
    levels: Floats

    @cached_property
    def discrete(self) -> np.ndarray:
        return self.kinds >= Kind.ORDINAL

    @cached_property
    def level_counts(self) -> Indices:
        return np.diff(self.level_starts)

    @cached_property
    def widths(self) -> Indices:
        return np.where(self.kinds == Kind.NOMINAL, self.level_counts, 1)

    @cached_property
    def recoded(self) -> Indices:
        """The columns whose levels are not simply 0, 1, 2, ..., as those of flags and labels are."""
        owner = np.repeat(np.arange(len(self.kinds)), self.level_counts)
        return np.unique(owner[self.levels != np.arange(len(owner)) - self.level_starts[owner]])

    def numbers(self, cells: Floats) -> Floats:
        """Cells with each level's position replaced by its value."""
        if not len(columns := self.recoded):
            return cells
        numbers, codes = cells.copy(), cells[:, columns]
        missing = np.isnan(codes)
        places = np.where(missing, 0, codes).astype(np.intp) + self.level_starts[columns]
        numbers[:, columns] = np.where(missing, np.nan, self.levels[places])
        return numbers


@dataclass(frozen=True)
class Reach:
    """Column l is moved by latents `first[l]` to `first[l] + count[l]` alone."""

    first: Indices
    count: Indices
    latents: int


@dataclass(frozen=True)
class Perturbation:
    """Base rows, and how each draw of each latent moves them."""

    form: Form
    base: Floats
    rules: ColumnRules
    reach: Reach
    draws: int
    values: Floats
    latent_starts: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    directions: Floats = field(default_factory=lambda: np.zeros(0))
    numbers: Indices | None = None  # the rows of X, for an evaluator that has predicted them in advance

    @classmethod
    def still(cls, cells: Floats, rules: ColumnRules) -> "Perturbation":
        """The rows themselves, with nothing to move them."""
        nowhere = np.zeros(cells.shape[1], np.intp)
        return cls(Form.SHIFTS, cells, rules, Reach(nowhere, nowhere, 0), 1, np.zeros((len(cells), 0)))


def shifted(cells: Floats, rules: ColumnRules, columns: Indices, shifts: Floats) -> Floats:
    """Cells after the coordinates of `columns` (increasing) change by `shifts`, snapped to valid values."""
    count = np.zeros(cells.shape[1], np.intp)
    count[columns] = 1
    moves = Perturbation(Form.SHIFTS, cells, rules, Reach(np.zeros_like(count), count, 1), 1, shifts)
    return core.expand(moves, 0, len(cells), 0, 1, 1)
