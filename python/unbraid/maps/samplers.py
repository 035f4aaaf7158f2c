"""Parts that resample features themselves, for the methods that disentangled importance is compared with.

A latent here is a feature or a group of them, drawn jointly, with one coordinate for each of its columns.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from unbraid._utils.arrays import Floats, Indices, starts_of
from unbraid._utils.messages import Message
from unbraid.data.rules import ColumnRules, Kind
from unbraid.maps.attribution import Attribution
from unbraid.maps.base import Part
from unbraid.maps.data import MapData, Rows
from unbraid.maps.error import MapError, NoInfluence, Sensitivity
from unbraid.maps.layout import Layout
from unbraid.maps.perturbation import Form, Perturbation, Reach
from unbraid.maps.standardise import Standardiser, moments, scaled


class GroupPart(Part):
    """Groups that share no column. Each keeps its own score."""

    form = Form.SHIFTS

    def __init__(self, groups: dict[int, Indices], data: MapData) -> None:
        self.groups, self.data = groups, data
        self.columns = np.concatenate(list(groups.values()))
        self._starts = starts_of([len(group) for group in groups.values()])
        first, count = np.zeros((2, len(data.names)), np.intp)
        first[self.columns], count[self.columns] = np.repeat(np.arange(len(groups)), np.diff(self._starts)), 1
        self._reach = Reach(first, count, len(groups))
        self.attribution = Attribution(np.array(list(groups)))

    @property
    def latent_starts(self) -> Indices:
        return self._starts

    @property
    def reach(self) -> Reach:
        return self._reach

    def perturb(
        self, rows: Rows, rules: ColumnRules, latents: Floats, steps: Floats, threads: int
    ) -> tuple[Perturbation, Floats]:
        changes = self.changes(rows, latents, steps)
        shifts = np.concatenate([changes[column] for column in sorted(changes)], axis=1)
        moves = Perturbation(Form.SHIFTS, rows.cells, rules, self.reach, steps.shape[2], shifts)
        return moves, np.ones((1, len(self.groups)))

    @abstractmethod
    def changes(self, rows: Rows, latents: Floats, steps: Floats) -> dict[int, Floats]:
        """For each column, the change in its coordinates: rows x coordinates x draws."""

    def _to_levels(self, column: int, own: Floats, new: Floats) -> Floats:
        """The change that takes a discrete column from its own level (rows) to new ones (rows x draws)."""
        rules = self.data.rules
        values = rules.levels[rules.level_starts[column] : rules.level_starts[column + 1]]
        coordinates = np.eye(len(values)) if rules.kinds[column] == Kind.NOMINAL else values[:, None]
        before, after = (
            np.clip(np.rint(np.nan_to_num(each)), 0, len(values) - 1).astype(np.intp) for each in (own, new)
        )
        return (coordinates[after] - coordinates[before][:, None]).transpose(0, 2, 1)


class MarginalPart(GroupPart):
    """Takes a group's cells from another row, whatever the rest of this one holds."""

    def __init__(self, groups: dict[int, Indices], data: MapData) -> None:
        super().__init__(groups, data)
        cells = data.rows.cells[:, self.columns]
        self.mean, self.deviation = moments(cells, data.rows.weights)
        self.observed = {
            at: values[~np.isnan(values)]
            for at, values in enumerate(cells.T)
            if data.has_missing[self.columns[at]]
        }

    def encode(self, rows: Rows, threads: int) -> Floats:
        cells = rows.cells[:, self.columns]
        uniforms = rows.uniforms(len(self.observed), self.data.seed, "fill")
        for (at, observed), uniform in zip(self.observed.items(), uniforms.T, strict=True):
            cells[:, at] = np.where(
                np.isnan(cells[:, at]), observed[(uniform * len(observed)).astype(np.intp)], cells[:, at]
            )
        return scaled(cells, self.mean, self.deviation)

    def changes(self, rows: Rows, latents: Floats, steps: Floats) -> dict[int, Floats]:
        changes = {}
        for at, column in enumerate(self.columns):
            own, step = rows.cells[:, column], steps[:, at] * self.deviation[at]
            changes[column] = (
                self._to_levels(column, own, own[:, None] + step)
                if self.data.rules.discrete[column]
                else step[:, None]
            )
        return changes

    def error(self, importance: Floats, sensitivity: Sensitivity, total: float, threads: int) -> MapError:
        return MapError.unshared(NoInfluence.NEGLIGIBLE, np.zeros(len(self.groups)))


@dataclass(frozen=True)
class _Regression:
    """A column given the standardised coordinates of those outside its group and those before it."""

    own: slice
    slopes: Floats  # coordinates x outputs
    intercept: Floats  # a discrete column's logits; -inf for a level that the rows lack
    spread: float  # a continuous column's residual standard deviation


class ConditionalPart(GroupPart):
    """Draws each column given the others: by a linear model and its residuals, or a multinomial logistic one."""

    def __init__(self, groups: dict[int, Indices], data: MapData) -> None:
        super().__init__(groups, data)
        self.layout = layout = Layout([np.union1d(data.movable, data.adjusters)], data.rules)
        if layout.width > len(data.rows) / 2:
            raise ValueError(
                f"a conditional sampler regresses each column on {layout.width - 1:,} coordinates, too many for "
                f"{len(data.rows):,} rows; " + Message("pass more rows as {data}, or use {OTExplainer}")
            )
        self.standardise = Standardiser(layout, data, [])
        standard, weights = self.standardise(data.rows), data.rows.weights
        precision = np.linalg.inv(
            layout.products(standard * weights[:, None], standard, 1).reshape(layout.width, -1)
            + 1e-8 * np.eye(layout.width)
        )
        self.regressions = {}
        for group in groups.values():
            spans = [
                slice(*layout.latent_starts[at : at + 2]) for at in np.searchsorted(layout.columns, group)
            ]
            for position, (column, own) in enumerate(zip(group, spans, strict=True)):
                unknown = np.r_[tuple(spans[position:])]
                if data.rules.discrete[column]:
                    self.regressions[column] = self._logistic(standard, column, own, unknown)
                    continue
                slopes = -np.linalg.solve(precision[np.ix_(unknown, unknown)], precision[unknown])[:1].T
                slopes[unknown] = 0
                spread = np.sqrt(weights @ np.square(standard[:, own] - standard @ slopes))[0]
                self.regressions[column] = _Regression(own, slopes, np.zeros(1), max(spread, 1e-300))

    def error(self, importance: Floats, sensitivity: Sensitivity, total: float, threads: int) -> MapError:
        """Residuals on the fitting rows are too small, by the share of the rows that the regression spends."""
        spent = self.layout.width / len(self.data.rows)
        return MapError.unshared(NoInfluence.NEGLIGIBLE, np.zeros(len(self.groups)), spent)

    def _logistic(self, standard: Floats, column: int, own: slice, unknown: Indices) -> _Regression:
        from sklearn.linear_model import LogisticRegression

        rows, levels = self.data.rows, self.data.rules.level_counts[column]
        seen, predictors = ~np.isnan(rows.cells[:, column]), standard.copy()
        predictors[:, unknown] = 0
        fit = LogisticRegression(max_iter=1000, tol=1e-3)
        fit.fit(predictors[seen], rows.cells[seen, column].astype(np.intp), rows.weights[seen] * len(rows))
        slopes, intercept = np.zeros((standard.shape[1], levels)), np.full(levels, -np.inf)
        intercept[fit.classes_[0]] = 0
        modelled = fit.classes_[-len(fit.coef_) :]
        slopes[:, modelled], intercept[modelled] = fit.coef_.T, fit.intercept_
        return _Regression(own, slopes, intercept, 0)

    def encode(self, rows: Rows, threads: int) -> Floats:
        """Standardised residuals; for a discrete column, the normal score of a point within its level's share."""
        standard, latents = self.standardise(rows), rows.uniforms(len(self.columns), self.data.seed, "levels")
        for at, column in enumerate(self.columns):
            regression, cells = self.regressions[column], rows.cells[:, column]
            fitted = standard @ regression.slopes + regression.intercept
            if regression.spread:
                latents[:, at] = (standard[:, regression.own] - fitted)[:, 0] / regression.spread
                continue
            shares, levels = special.softmax(fitted, axis=1), np.arange(fitted.shape[1])
            within = (shares * np.clip(cells[:, None] + latents[:, at, None] - levels, 0, 1)).sum(axis=1)
            latents[:, at] = special.ndtri(
                np.clip(np.where(np.isnan(cells), latents[:, at], within), 1e-9, 1 - 1e-9)
            )
        return latents

    def changes(self, rows: Rows, latents: Floats, steps: Floats) -> dict[int, Floats]:
        standard, scale = self.standardise(rows), self.standardise.scale
        changes: dict[int, Floats] = {}
        for start, group in zip(self.latent_starts, self.groups.values(), strict=False):
            earlier: list[tuple[slice, Floats]] = []  # standardised changes within the group
            for at, column in enumerate(group, start):
                regression, cells = self.regressions[column], rows.cells[:, column]
                passed_on = sum(
                    np.einsum("icb,ck->ikb", change, regression.slopes[span]) for span, change in earlier
                )
                if regression.spread:
                    change = (passed_on + regression.spread * steps[:, at, None]) * scale[
                        regression.own, None
                    ]
                else:
                    logits = (standard @ regression.slopes + regression.intercept)[..., None] + passed_on
                    reached = special.ndtr(latents[:, at, None] + steps[:, at])[:, None]
                    change = self._to_levels(
                        column, cells, (special.softmax(logits, axis=1).cumsum(axis=1) < reached).sum(axis=1)
                    )
                changes[column] = change * ~np.isnan(cells)[:, None, None]
                earlier.append(
                    (
                        regression.own,
                        changes[column] / np.where(scale > 0, scale, np.inf)[regression.own, None],
                    )
                )
        return changes
