"""Row scores: where in the data a feature's importance comes from."""

import numbers

import numpy as np
from matplotlib import cm, colors, ticker
from matplotlib.axes import Axes
from scipy import stats

from unbraid._utils.arrays import Floats
from unbraid._utils.validation import ColumnSelection, one_of, positions_of, whole_number
from unbraid.plots.canvas import (
    BLUE,
    LITERAL,
    ORANGE,
    add_legend,
    add_legend_below,
    axes_for,
    choose,
    largest,
    named_rows,
    set_title,
    short_labels,
)
from unbraid.results.result import Result
from unbraid.results.wording import describe_loss

_SWARM_BINS = 70
_TREND_BINS = 12
_MAX_LEVELS = 25
# The usual diverging palettes fade to white in the middle, where most points are.
_LOW_TO_HIGH = colors.LinearSegmentedColormap.from_list("low to high", [BLUE, "#b48ac4", "#f08000"])


def plot_beeswarm(
    result: Result,
    *,
    top: int = 15,
    features: ColumnSelection | None = None,
    target: str = "X",
    ax: Axes | None = None,
) -> Axes:
    """The scores of up to 2,000 rows, one point each, coloured by the feature's value in that row.

    Parameters
    ----------
    result : Result
    top : int
        How many of the most important features to show.
    features : names or positions, optional
        Show these instead.
    target : {"X", "Z"}
    ax : Axes, optional
    """
    means, scores = _scores(result, target)
    chosen, sample = choose(result, features, top, means), result.sample
    scores = scores[np.ix_(sample.positions, chosen)]
    ax = named_rows(ax, result.feature_names[chosen], 0.34)
    scale = _tame_tails(ax, "x", scores)
    spread = ax.xaxis.get_transform().transform(scores.ravel()).reshape(scores.shape)
    bins = np.floor((spread - spread.min()) / (np.ptp(spread) or 1) * _SWARM_BINS)
    # Input order often follows the outcome, and would decide which points lie on top.
    mixed = np.random.default_rng(0).permutation(len(scores))
    heights, shades = np.empty(scores.shape), np.full(scores.shape, np.nan)
    for line, at in enumerate(chosen):
        heights[:, line] = line + _swarm(bins[mixed, line])
        if len(sample.labels.get(at, ())) <= 2:
            shades[:, line] = _quantiles(sample.values[mixed, at])
    faces = _LOW_TO_HIGH.with_extremes(bad=BLUE if np.isnan(shades).all() else "0.68")(shades.ravel())
    ax.scatter(scores[mixed].ravel(), heights.ravel(), s=5, c=faces, linewidths=0, rasterized=True)
    marks = ax.scatter(means[chosen], range(len(chosen)), marker="D", s=22, c="white", edgecolors="black")
    add_legend_below(ax, [marks], ["mean"])
    if not np.isnan(shades).all():
        bar = ax.figure.colorbar(
            cm.ScalarMappable(colors.Normalize(0, 1), _LOW_TO_HIGH), ax=ax, aspect=35, pad=0.02
        )
        bar.set_ticks([0, 1], labels=["low", "high"], fontsize=9)
        gaps = "\n(grey: missing or a category)" if np.isnan(shades).any() else ""
        bar.set_label(f"Feature value{gaps}", fontsize=9, labelpad=-12)
    set_title(ax, "Row scores", len(chosen), len(means))
    ax.set_xlabel(f"{_score_label(result)}{scale}", fontsize=9)
    return ax


def plot_dependence(result: Result, feature: str | int, *, target: str = "X", ax: Axes | None = None) -> Axes:
    """One feature's row scores against its value, with their local mean.

    Parameters
    ----------
    result : Result
    feature : name or position
    target : {"X", "Z"}
    ax : Axes, optional
    """
    if not isinstance(feature, str | numbers.Integral):
        raise TypeError(f"feature must be one name or position, not {feature!r}")
    at = positions_of("feature", feature, result.feature_names)[0]
    scores = _scores(result, target)[1][result.sample.positions, at]
    values, (name,) = result.sample.values[:, at], short_labels([result.feature_names[at]])
    present = ~np.isnan(values)
    if not present.any():
        raise ValueError(f"this result holds no values for {name!r}; groups scored jointly have none")
    values, scores = values[present], scores[present]
    left_out = [] if present.all() else [f"{(~present).sum():,} rows with no value"]
    if labels := result.sample.labels.get(at):
        ax = _by_level(ax, values, scores, labels)
        levels = len(np.unique(values))
        left_out += [f"the {levels - _MAX_LEVELS} rarest levels"] if levels > _MAX_LEVELS else []
        ax.set_xlabel(f"{_score_label(result)}{_tame_tails(ax, 'x', scores)}", fontsize=9)
    else:
        ax = _by_number(ax, values, scores)
        ax.set_xlabel(name, fontsize=9, **LITERAL)
        ax.set_ylabel(f"{_score_label(result)}{_tame_tails(ax, 'y', scores)}", fontsize=9)
    if left_out:
        ax.set_xlabel(f"{ax.get_xlabel()}\nNot shown: {' and '.join(left_out)}", fontsize=9, **LITERAL)
    set_title(ax, f"Row scores of {name}")
    return ax


def plot_row(result: Result, row: int, *, top: int = 15, target: str = "X", ax: Axes | None = None) -> Axes:
    """The largest scores, in size, of one row.

    Parameters
    ----------
    result : Result
    row : int
        The row's position in X, from 0.
    top : int
    target : {"X", "Z"}
    ax : Axes, optional
    """
    places = np.flatnonzero(result.rows == whole_number("row", row, 0, int(result.rows.max())))
    if not len(places):
        raise ValueError(f"row {row} was in no test fold, so it has no scores; see result.rows")
    means, scores = _scores(result, target)
    scores = scores[places[0]]
    chosen = largest(np.abs(scores), top)
    ax = named_rows(ax, result.feature_names[chosen])
    if len(kept := np.flatnonzero(result.sample.positions == places[0])):
        values = result.sample.values[kept[0]]
        if not np.isnan(values).all():
            names = short_labels(result.feature_names[chosen])
            texts = [_value_text(values[at], result.sample.labels.get(at)) for at in chosen]
            labels = [f"{name} = {text}" for name, text in zip(names, texts, strict=True)]
            ax.set_yticks(range(len(chosen)), labels, fontsize=9, **LITERAL)
    ax.use_sticky_edges = False
    ax.barh(range(len(chosen)), scores[chosen], 0.65, color=np.where(scores[chosen] < 0, ORANGE, BLUE))
    marks = ax.scatter(means[chosen], range(len(chosen)), marker="D", s=22, c="white", edgecolors="black")
    add_legend_below(ax, [marks], ["mean of all rows"])
    set_title(ax, f"Scores of row {row}", len(chosen), len(means))
    ax.set_xlabel(f"{_score_label(result)}\nAbove zero, the value helped the prediction", fontsize=9)
    return ax


def _scores(result: Result, target: str) -> tuple[Floats, Floats]:
    estimates = result.features if one_of("target", target, ("X", "Z")) == "X" else result.latents
    return estimates.values, estimates.row_scores


def _score_label(result: Result) -> str:
    return f"Row score ({describe_loss(result.settings.loss)})"


def _value_text(value: float, labels: list[str] | None) -> str:
    if np.isnan(value):
        return "missing"
    return short_labels([labels[int(value)]])[0] if labels else f"{value:.5g}"


def _tame_tails(ax: Axes, direction: str, scores: Floats) -> str:
    """Turns the scale logarithmic away from zero if a few rows would squash the rest, and says so."""
    sizes = np.abs(scores[scores != 0])
    if not len(sizes) or sizes.max() <= 5 * (usual := np.quantile(sizes, 0.9)):
        return ""
    bend = 10.0 ** np.round(np.log10(max(usual, sizes.max() / 300)))
    axis, set_scale = (ax.xaxis, ax.set_xscale) if direction == "x" else (ax.yaxis, ax.set_yscale)
    set_scale("symlog", linthresh=bend)
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.autoscale(axis="x" if direction == "x" else "y")
    return f", logarithmic beyond ±{bend:g}"


def _swarm(bins: Floats) -> Floats:
    """Offsets that spread each bin's points evenly, over a width that grows with their number."""
    _, codes, counts = np.unique(bins, return_inverse=True, return_counts=True)
    places = stats.rankdata(codes, "ordinal") - stats.rankdata(codes, "average")
    return places / counts[codes] * 0.85 * np.sqrt(counts[codes] / max(counts.max(), 30))


def _quantiles(values: Floats) -> Floats:
    """Ranks stretched over 0 to 1, so that outliers do not take all the colour."""
    ranks = stats.rankdata(values, nan_policy="omit")
    lowest, highest = np.fmin.reduce(ranks), np.fmax.reduce(ranks)
    return (ranks - lowest) / (highest - lowest) if highest > lowest else ranks * 0 + 0.5


def _by_number(ax: Axes | None, values: Floats, scores: Floats) -> Axes:
    ax = axes_for(ax, 7.5, 4.2)
    distinct, codes = np.unique(values, return_inverse=True)
    drawn = values
    if len(distinct) > _TREND_BINS:
        edges = np.quantile(values, np.linspace(0, 1, _TREND_BINS + 1)[1:-1])
        codes = np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
    elif len(distinct) > 1:
        drawn = values + _jitter(len(values)) * 0.5 * np.diff(distinct).min()
    counts = np.bincount(codes)
    ax.axhline(0, color="0.3", linewidth=0.8)
    ax.scatter(drawn, scores, s=9, color=BLUE, alpha=0.35, linewidths=0, rasterized=True)
    centres, means = np.bincount(codes, values) / counts, np.bincount(codes, scores) / counts
    (trend,) = ax.plot(centres, means, color=ORANGE, marker="o", markersize=4)
    add_legend(ax, [trend], ["mean of nearby rows"], loc="best")
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=9)
    return ax


def _by_level(ax: Axes | None, values: Floats, scores: Floats, labels: list[str]) -> Axes:
    levels, counts = np.unique(values, return_counts=True)
    levels = levels[np.sort(largest(counts.astype(np.float64), _MAX_LEVELS))]
    ax = named_rows(ax, [labels[int(level)] for level in levels], 0.4)
    members = [scores[values == level] for level in levels]
    for line, own in enumerate(members):
        ax.scatter(own, line + 0.7 * _jitter(len(own)), s=9, color=BLUE, alpha=0.35, lw=0, rasterized=True)
    means = [own.mean() for own in members]
    marks = ax.scatter(
        means, range(len(levels)), marker="D", s=30, color=ORANGE, edgecolors="white", zorder=3
    )
    add_legend_below(ax, [marks], ["mean"])
    return ax


def _jitter(count: int) -> Floats:
    return np.random.default_rng(0).uniform(-0.5, 0.5, count)
