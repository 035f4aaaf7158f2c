"""Intervals and tests, as pure functions of estimates and their error rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse, special

from unbraid._utils.arrays import Floats, Indices, runs, starts_of
from unbraid._utils.messages import Message
from unbraid._utils.validation import number_between, one_of
from unbraid.inference.covariance import standard_errors

ALTERNATIVES = ("greater", "less", "two-sided")
_BOOTSTRAP_DRAWS = 4000


@dataclass(frozen=True, eq=False)
class Quantities:
    """What a table reports: features, sums over groups, or a difference."""

    index: pd.Index
    values: Floats
    errors: Floats
    # Added to the standard error for a truth that lies above the value, and for one below it.
    above: Floats | float = 0.0
    below: Floats | float = 0.0

    def difference(self, index: pd.Index) -> "Quantities":
        """The first of two, less the second."""
        signs, above = np.array([[1.0], [-1.0]]), np.broadcast_to(self.above, 2)
        return Quantities(index, self.values @ signs, self.errors @ signs, above[0], above[1])


@dataclass(frozen=True, eq=False)
class Estimates:
    row_scores: Floats
    values: Floats
    errors: Floats  # error rows: errors' errors is the covariance of the values
    terms: Mapping[str, Floats] = field(default_factory=dict)  # their squares add up to the squared `se`
    upper_allowance: Floats | None = None  # added to each standard error on the upper side

    def __post_init__(self) -> None:
        for array in (self.row_scores, self.values, self.errors, self.upper_allowance):
            if array is not None:
                array.flags.writeable = False

    @cached_property
    def se(self) -> Floats:
        se = standard_errors(self.errors)
        se.flags.writeable = False
        return se

    def summed(self, index: pd.Index, members: list[Indices], threshold_null: bool = False) -> "Quantities":
        flat, starts = np.concatenate(members), starts_of([len(group) for group in members])
        counted = (self.values[flat] >= 0 if threshold_null else np.ones(len(flat))).astype(np.float64)
        membership = sparse.csr_array((counted, flat, starts), shape=(len(members), len(self.values)))
        above = (
            np.zeros(len(members))
            if self.upper_allowance is None
            else np.add.reduceat(self.upper_allowance[flat], starts[:-1])
        )
        return Quantities(index, membership @ self.values, (membership @ self.errors.T).T, above)

    def chosen(self, index: pd.Index, positions: Indices | slice) -> "Quantities":
        above = np.zeros(len(index)) if self.upper_allowance is None else self.upper_allowance[positions]
        return Quantities(index, self.values[positions], self.errors[:, positions], above)


@dataclass(frozen=True)
class Reference:
    """The distribution of a standardised estimate: normal, or Student's t when there are clusters."""

    degrees_of_freedom: float = np.inf

    def upper_tail(self, z: Floats) -> Floats:
        return (
            special.ndtr(-z)
            if np.isinf(self.degrees_of_freedom)
            else special.stdtr(self.degrees_of_freedom, -z)
        )

    def critical(self, tail: float) -> float:
        normal = np.isinf(self.degrees_of_freedom)
        return -float(special.ndtri(tail) if normal else special.stdtrit(self.degrees_of_freedom, tail))


def interval_table(
    quantities: Quantities,
    reference: Reference,
    rows: int,
    *,
    alpha: float,
    alternative: str,
    margin: float,
    multitest_method: str | None = None,
    var_floor_c: float | None = None,
    simultaneous: bool = False,
) -> pd.DataFrame:
    alpha, margin = number_between("alpha", alpha, 0, 1), number_between("margin", margin, -np.inf, np.inf)
    one_of("alternative", alternative, ALTERNATIVES)
    if simultaneous and multitest_method is not None:
        raise ValueError(
            Message("{simultaneous=True} already corrects the tests; leave out multitest_method")
        )
    values, errors = quantities.values, quantities.errors
    se, critical = standard_errors(errors), reference.critical(alpha / 2)
    if var_floor_c:
        floor = number_between("var_floor_c", var_floor_c, 0, np.inf)
        se = se + floor / (np.sqrt(rows) * Reference().critical(alpha / 2))

    se_below, se_above = se + quantities.below, se + quantities.above
    toward_margin = np.where(values > margin, se_below, se_above)
    tested = {"greater": se_below, "less": se_above, "two-sided": toward_margin}[alternative]
    # With no error at all, an estimate at the margin is no evidence and any other is certain.
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.where(values == margin, 0, (values - margin) / tested)
    evidence = {"greater": z, "less": -z, "two-sided": np.abs(z)}[alternative]
    pvalue = reference.upper_tail(evidence) * (2 if alternative == "two-sided" else 1)
    pvalue[(se == 0) & (values == margin)] = 1

    adjusted, reject = None, pvalue < alpha
    if simultaneous:
        one_sided, two_sided = _largest_errors(errors, reference)
        critical = max(critical, float(np.quantile(two_sided, 1 - alpha)))
        largest = two_sided if alternative == "two-sided" else one_sided
        adjusted = np.maximum(pvalue, 1 - np.searchsorted(largest, evidence) / (len(largest) + 1))
        reject = adjusted < alpha
    elif multitest_method is not None:
        reject, adjusted = _corrected(pvalue, alpha, multitest_method)
    table = {
        "score": values,
        "se": se,
        "ci_lower": values - critical * se_below,
        "ci_upper": values + critical * se_above,
        "zscore": z,
        "pvalue": pvalue,
        "reject_null": reject,
        "ranking": np.argsort(np.argsort(-values, kind="stable")) + 1,
    }
    return pd.DataFrame(
        table if adjusted is None else table | {"pvalue_adj": adjusted}, index=quantities.index
    )


def _corrected(pvalues: Floats, alpha: float, method: str) -> tuple[np.ndarray, Floats]:
    from statsmodels.stats.multitest import multipletests, multitest_alias

    if not isinstance(method, str) or method.lower() not in multitest_alias:
        one_of("multitest_method", method, sorted(set(multitest_alias.values())))
    with np.errstate(divide="ignore"):  # Sidak's correction takes log(1 - p)
        return multipletests(pvalues, alpha, method)[:2]


def _largest_errors(errors: Floats, reference: Reference) -> tuple[Floats, Floats]:
    """Sorted multiplier-bootstrap draws of the largest standardised error, and of the largest in size."""
    rng, se = np.random.default_rng(0), standard_errors(errors)
    standard = errors / np.where(se > 0, se, 1)
    extremes = np.empty((2, _BOOTSTRAP_DRAWS))
    for run in runs(_BOOTSTRAP_DRAWS, 250):
        draws = rng.standard_normal((run.stop - run.start, len(errors))) @ standard
        extremes[:, run] = draws.max(axis=1), np.abs(draws).max(axis=1)
    if np.isfinite(freedom := reference.degrees_of_freedom):
        extremes /= np.sqrt(rng.chisquare(freedom, _BOOTSTRAP_DRAWS) / freedom)
    return np.sort(extremes[0]), np.sort(extremes[1])
