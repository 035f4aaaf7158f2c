"""Estimates with their intervals, for one result or several."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from unbraid._utils.arrays import Floats
from unbraid.plots.canvas import (
    BLUE,
    GREY,
    SERIES,
    add_legend_below,
    largest,
    named_rows,
    set_title,
    short_labels,
)
from unbraid.results.result import Result
from unbraid.results.wording import describe_loss, describe_sides, describe_test

_MARKERS = "osD^vP*"
_NEEDED = ("score", "ci_lower", "ci_upper", "reject_null")


def plot_importance(
    result: Result, alpha: float = 0.05, *, top: int = 30, ax: Axes | None = None, **options: Any
) -> Axes:
    """The largest estimates with their intervals.

    A filled point marks a rejected null hypothesis. The test is one-sided by default, and the axis says which.

    Parameters
    ----------
    result : Result
    alpha : float
    top : int
        The most features or groups to show. Tests are corrected over all of them, shown or not.
    ax : Axes, optional
    **options
        Those of `Result.conf_int`, such as `groups` and `multitest_method`.
    """
    table = result.conf_int(alpha, **options)
    shown = table.iloc[largest(table["score"].to_numpy(), top)]
    ax = named_rows(ax, shown.index)
    heights, rejected = np.arange(len(shown), dtype=np.float64), shown["reject_null"].to_numpy()
    for chosen, colour in ((rejected, BLUE), (~rejected, GREY)):
        _draw_intervals(ax, shown[chosen], heights[chosen], colour, "o")
    if margin := options.get("margin"):
        ax.axvline(margin, color="0.3", linewidth=0.8, linestyle="--")
    subject = "latent" if options.get("target") == "Z" else "feature"
    subject = f"{subject} group" if table.index.name == "group" else subject
    set_title(ax, f"Importance of each {subject}", len(shown), len(table))
    ax.set_xlabel(
        f"Importance ({describe_loss(result.settings.loss)}) with {100 * (1 - alpha):g}% interval\n"
        f"Filled: {describe_test(alpha, options)}",
        fontsize=9,
    )
    return ax


def plot_comparison(
    table: pd.DataFrame, *, top: int = 15, relative: bool = False, ax: Axes | None = None
) -> Axes:
    """Several methods' estimates side by side. A filled point marks a rejected null hypothesis.

    Parameters
    ----------
    table : DataFrame
        What `unbraid.compare` returns. The axis says whether its tests are one-sided, from its `attrs`.
    top : int
        The most features to show. The methods take turns to pick their best, and the first sets the order.
    relative : bool
        Divide each method's scores by its largest, for methods whose scales differ.
    ax : Axes, optional
    """
    methods = _methods(table)
    if relative:
        methods = {name: _relative(part) for name, part in methods.items()}
    scores = pd.DataFrame({at: part["score"] for at, part in enumerate(methods.values())})
    best_ranks = scores.rank(ascending=False, method="first").min(axis=1).to_numpy()
    chosen = largest(-best_ranks, top)
    chosen = chosen[np.argsort(-scores[0].to_numpy()[chosen], kind="stable")]

    ax = named_rows(ax, table.index[chosen], 0.1 + 0.11 * len(methods))
    ax.grid(False, axis="y")
    for height in range(0, len(chosen), 2):
        ax.axhspan(height - 0.5, height + 0.5, color="0.96", linewidth=0, zorder=0)
    offsets = (np.arange(len(methods)) - (len(methods) - 1) / 2) * 0.8 / len(methods)
    handles = []
    for part, offset, colour, marker in zip(methods.values(), offsets, SERIES, _MARKERS, strict=False):
        _draw_intervals(ax, part.iloc[chosen], np.arange(len(chosen)) + offset, colour, marker)
        handles.append(Line2D([], [], color=colour, marker=marker, markersize=5))
    add_legend_below(ax, handles, short_labels(methods))
    set_title(ax, "Importance by method", len(chosen), len(table))
    scale = "Importance as a share of each method's largest" if relative else "Importance"
    sides = f" ({describe_sides(table.attrs['alternative'])})" if "alternative" in table.attrs else ""
    ax.set_xlabel(f"{scale}, with interval\nFilled: the null hypothesis is rejected{sides}", fontsize=9)
    return ax


def _methods(table: object) -> dict[Hashable, pd.DataFrame]:
    if not isinstance(table, pd.DataFrame) or table.columns.nlevels != 2 or table.empty:
        raise TypeError(
            "table must be what unbraid.compare returns: a frame with (method, statistic) columns"
        )
    methods = {name: table.xs(name, axis=1, level=0) for name in table.columns.unique(0)}
    if len(methods) > len(SERIES):
        raise ValueError(f"at most {len(SERIES)} methods can be told apart in one plot, not {len(methods)}")
    for name, part in methods.items():
        if absent := [column for column in _NEEDED if column not in part]:
            raise ValueError(f"method {name!r} has no {absent[0]!r} column")
    return {name: pd.DataFrame(part) for name, part in methods.items()}


def _relative(part: pd.DataFrame) -> pd.DataFrame:
    unit = part["score"].abs().max() or 1.0
    return part.assign(**{column: part[column] / unit for column in ("score", "ci_lower", "ci_upper")})


def _draw_intervals(ax: Axes, table: pd.DataFrame, heights: Floats, colour: str, marker: str) -> None:
    if not len(table):
        return
    score, lower, upper = (table[column].to_numpy(dtype=np.float64) for column in _NEEDED[:3])
    faces = [colour if rejected else "white" for rejected in table["reject_null"].isin([True])]
    ax.hlines(heights, lower, upper, color=colour, linewidth=1.4)
    ax.scatter(score, heights, s=26, marker=marker, facecolors=faces, edgecolors=colour, zorder=3)
