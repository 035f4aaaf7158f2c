"""What all plots share: axes, colours, the choice of features, and names that stay text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unbraid._utils.arrays import Floats, Indices
from unbraid._utils.validation import ColumnSelection, positions_of, whole_number
from unbraid.results.result import Result
from unbraid.results.wording import printable

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#8a8a8a"
SERIES = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
MAX_SHOWN = 200
_LONGEST_LABEL = 32


class OwnFigure(Figure):
    """A figure that holds one plot, which may therefore set its size."""


def axes_for(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        return plt.figure(figsize=(width, height), layout="constrained").add_subplot()
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be a Matplotlib Axes, not a {type(ax).__name__}")
    if isinstance(ax.figure, OwnFigure):
        ax.figure.set_size_inches(width, height)
    return ax


def named_rows(ax: Axes | None, names: Iterable[object], inches_each: float = 0.24) -> Axes:
    """Axes with one line for each name, from the top down, and a vertical line at zero."""
    labels = short_labels(names)
    ax = axes_for(ax, max(7.5, 5.6 + 0.09 * max(map(len, labels))), 1.6 + inches_each * len(labels))
    ax.set_yticks(range(len(labels)), labels, fontsize=9, **LITERAL)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.tick_params(axis="x", labelsize=9)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.grid(axis="y", color="0.93")
    ax.set_axisbelow(True)
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.locator_params(axis="x", nbins=7)
    ax.xaxis.set_major_formatter("{x:g}")  # a shared exponent would sit on top of the axis label
    return ax


def set_title(ax: Axes, title: str, shown: int = 0, total: int = 0) -> None:
    part = f" ({shown:,} of {total:,} shown)" if shown < total else ""
    ax.set_title(title + part, loc="left", fontsize=11, y=1, **LITERAL)  # finding y is slow


def add_legend(ax: Axes, handles: Sequence[Artist], labels: list[str], **placement: Any) -> None:
    # Matplotlib hides a label that starts with an underscore, so the texts are set afterwards.
    legend = ax.legend(handles, ["-"] * len(labels), fontsize=9, edgecolor="0.85", **placement)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)


def add_legend_below(ax: Axes, handles: Sequence[Artist], labels: list[str]) -> None:
    """On lines of its own below the last named row, where it can hide nothing."""
    columns = 1 if max(map(len, labels)) > 14 else 3
    bottom, top = ax.get_ylim()
    inches = max(ax.bbox.height / ax.figure.dpi - 0.4, 0.8)
    needed = 0.15 + 0.2 * -(-len(labels) // columns)
    ax.set_ylim(bottom + (bottom - top) * needed / max(inches - needed, 0.5), top)
    add_legend(ax, handles, labels, loc="lower right", ncols=columns, handletextpad=0.3)


def short_labels(names: Iterable[object]) -> list[str]:
    """One-line labels of a bounded length that are as distinct as the names."""
    texts = [printable(name) for name in names]
    labels = [_shortened(text, len(text)) for text in texts]
    for at in _clashing(labels):  # keep the part where a name leaves its nearest neighbour
        others = (other for other in texts if other != texts[at])
        labels[at] = _shortened(texts[at], max((_shared(texts[at], other) for other in others), default=0))
    for count, at in enumerate(_clashing(labels), 1):
        labels[at] += f" [{count}]"
    return labels


def _clashing(labels: list[str]) -> list[int]:
    counts = Counter(labels)
    return [at for at, label in enumerate(labels) if counts[label] > 1]


def _shared(first: str, second: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), len(first))


def _shortened(text: str, telling: int) -> str:
    """The start of the text, and the stretch around position `telling`."""
    if len(text) <= _LONGEST_LABEL:
        return text
    half = _LONGEST_LABEL // 2
    start = max(half, min(telling - half // 2, len(text) - half + 1))
    end = start + half - 1
    return f"{text[:half]}{'…' * (start > half)}{text[start:end]}{'…' * (end < len(text))}"


def largest(sizes: Floats, top: int) -> Indices:
    return np.argsort(-sizes, kind="stable")[: whole_number("top", top, 1, MAX_SHOWN)]


def choose(result: Result, features: ColumnSelection | None, top: int, sizes: Floats) -> Indices:
    """The named features in the order given, or else the `top` largest."""
    if features is None:
        return largest(sizes, top)
    chosen = positions_of("features", features, result.feature_names)
    if not 0 < len(chosen) <= MAX_SHOWN:
        raise ValueError(f"features must name from 1 to {MAX_SHOWN} features, not {len(chosen):,}")
    return chosen
