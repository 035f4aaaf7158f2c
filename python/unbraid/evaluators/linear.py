"""Linear models and GLMs, with no counterfactual rows."""

import numpy as np

from unbraid._core import core
from unbraid._utils.arrays import Floats, ranges
from unbraid.data.table import Table
from unbraid.evaluators.inputs import Inputs
from unbraid.maps.perturbation import Perturbation
from unbraid.models.structure import Coefficients, Link, Unsupported


class LinearEvaluator:
    """The model as one term for each column. cpp/evaluators/linear.hpp describes the attributes."""

    name = "linear"

    def __init__(self, model: Coefficients, link: Link, inputs: Inputs, table: Table) -> None:
        rules, source = table.rules, inputs.source
        if len(model.slopes) != len(source):
            raise Unsupported("the model's coefficients do not match its features")
        self.link = link

        def summed(size: int, places: np.ndarray, values: Floats, features: np.ndarray) -> Floats:
            terms = np.zeros((size, model.slopes.shape[1]))
            np.add.at(terms, places, values[:, None] * model.slopes[features])
            return terms

        columns, every = len(rules.kinds), np.arange(len(source))
        offset = np.where(rules.discrete[source], 0, inputs.offset)
        self.intercept = model.intercept + offset @ model.slopes
        self.slopes = summed(columns, source, np.where(rules.discrete[source], 0, inputs.slope), every)
        self.missing = summed(columns, source, inputs.missing - offset, every)
        counts = rules.level_counts[source]
        feature, level = np.repeat(every, counts), ranges(np.zeros_like(counts), counts)
        places = rules.level_starts[source[feature]] + level
        self.levels = summed(len(rules.levels), places, inputs.levels[feature, level], feature)
        if not (np.isfinite(self.missing[table.survey.has_missing]).all() and np.isfinite(self.levels).all()):
            raise Unsupported("the model has no term for a missing value")

    def __call__(self, table: Table, moves: Perturbation, threads: int) -> tuple[Floats, Floats]:
        own, moved = core.evaluate_additive(self, moves, threads)
        return self.link(own), self.link(moved)
