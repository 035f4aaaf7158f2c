"""A result in words."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from unbraid._utils.arrays import Floats
from unbraid.maps.quality import Diagnostics
from unbraid.results.settings import Settings
from unbraid.results.wording import describe_test, number_format

_WIDTH = 96


def monte_carlo_share(mc_se: Floats, se: Floats) -> float:
    """The typical Monte Carlo error as a share of the standard error, rounded up to 1%."""
    return max(float(np.median(mc_se / np.maximum(se, 1e-300))), 0.01)


def summarise(
    table: pd.DataFrame,
    alpha: float,
    options: dict[str, Any],
    settings: Settings,
    evaluator: str,
    noise_share: float,
    diagnostics: Diagnostics | None,
    notes: tuple[str, ...],
    max_rows: int | None,
) -> str:
    tests = f"* {table['reject_null'].sum():,} of {len(table):,} are {describe_test(alpha, options)}."
    noise = f"Monte Carlo error is about {noise_share:.0%} of a standard error."
    paragraphs = [
        f"{tests} {noise}",
        *([diagnostics.describe(settings.explainer)] if diagnostics else []),
        settings.meaning,
    ]
    paragraphs += [f"Note: {note}" for note in notes]
    closing = [textwrap.fill(paragraph, _WIDTH) for paragraph in paragraphs]
    return "\n\n".join([_heading(settings, evaluator), _ranked(table, alpha, max_rows), *closing])


def _heading(settings: Settings, evaluator: str) -> str:
    rows = f"{settings.rows:,} {'weighted ' * settings.weighted}rows"
    if settings.clusters:
        rows += f" in {settings.clusters:,} clusters"
    fitting = f"cross-fitted in {settings.folds} folds" if settings.folds else "as fitted"
    outcome = "" if settings.labelled else " against its own predictions (no labels)"
    lines = [
        f"{settings.explainer} on {settings.model}, {fitting}; {rows}",
        f"{settings.method.upper()} with {settings.loss}{outcome}; {settings.nsamples} draws; evaluator: {evaluator}",
    ]
    if settings.adjusted_for:
        lines.append(textwrap.fill(f"Adjusted for {', '.join(settings.adjusted_for)}", _WIDTH))
    return "\n".join(lines)


def _ranked(table: pd.DataFrame, alpha: float, max_rows: int | None) -> str:
    shown = table.sort_values("ranking").iloc[:max_rows]
    pvalue = "pvalue_adj" if "pvalue_adj" in table else "pvalue"
    number = number_format(float(shown[["ci_lower", "ci_upper"]].abs().to_numpy().max(initial=0)))
    names = [name if len(name) <= 36 else name[:33] + "..." for name in map(str, shown.index)]
    width = max(map(len, [*names, str(table.index.name)]))
    titles = (
        "score",
        "se",
        f"{100 * (1 - alpha):g}% from",
        "to",
        "adjusted p" if pvalue == "pvalue_adj" else "p",
    )
    lines = [f"{table.index.name:<{width}}" + "".join(f"{title:>11}" for title in titles)]
    for name, row in zip(names, shown.itertuples(), strict=True):
        numbers = "".join(
            number(value).rjust(11) for value in (row.score, row.se, row.ci_lower, row.ci_upper)
        )
        lines.append(f"{name:<{width}}{numbers}{getattr(row, pvalue):>11.2g}{' *' * bool(row.reject_null)}")
    if len(shown) < len(table):
        lines.append(f"... and {len(table) - len(shown):,} more")
    return "\n".join(lines)
