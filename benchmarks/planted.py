"""Samples from real tables, with simulated outcomes and with null columns planted beside them.

The nulls come from random numbers that neither the table nor the outcome sees, so they are independent of both.
"""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri
from scipy.stats import poisson

import tables

# Two columns drive each outcome. The first is tied, skewed or both, wherever the table has such a column.
DRIVERS = {
    "ctg": ["DL", "ASTV"],
    "support": ["scoma", "bili"],
    "hiv": ["hxb2.279.D.1mer", "hxb2.281.A.1mer"],
    "srbct": ["g1", "g2"],
    "single_cells": ["ENSG00000154529", "ENSG00000198728"],
    "breast_cancer": ["area error", "mean concavity"],
    "diabetes": ["s4", "bmi"],
    "wine": ["malic_acid", "proline"],
    "digits": ["pixel_2_6", "pixel_4_4"],
}
SIGNALS = {
    "smooth": lambda scaled, above: scaled[0] + np.tanh(scaled[1]),
    "threshold": lambda scaled, above: above[0] + 0.5 * above[1],
    "interaction": lambda scaled, above: above[0] * np.tanh(scaled[1]),
}
NOISE = {"weak": 3.0, "strong": 0.25}  # in standard deviations of the signal
ROW_JITTER = 0.3  # on the scale of normal scores


read_once = cache(tables.read)


@cache
def features(name, folder, width=None):
    """A table's first `width` columns, with text as factors."""
    X = read_once(name, folder)[0].iloc[:, :width]
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def rows_near(table, donors, rng):
    """A new row near each donor: every number moves a little in rank, and factors and gaps stay."""
    columns = {}
    for name, column in table.items():
        columns[name] = column.array[donors]
        if column.dtype == "category":
            continue
        ranks = column.iloc[rng.permutation(len(column))].rank(method="first").reindex(column.index)
        scores = ndtri((ranks.to_numpy()[donors] - 0.5) / column.count())
        moved = ndtr(np.sqrt(1 - ROW_JITTER**2) * scores + ROW_JITTER * rng.standard_normal(len(donors)))
        ordered = np.sort(column.dropna())
        values = np.interp(moved * len(ordered) - 0.5, np.arange(len(ordered)), ordered)
        whole = np.all(ordered == ordered.round())
        columns[name] = (values.round() if whole else values).astype(column.dtype)
    return pd.DataFrame(columns)


def draw_rows(table, n, rng, cluster_size=1):
    """The table's own rows while it has enough, and otherwise new ones. A cluster's rows share a donor."""
    if n <= len(table) and cluster_size == 1:
        return table.iloc[rng.permutation(len(table))[:n]].reset_index(drop=True)
    return rows_near(table, rng.integers(len(table), size=n // cluster_size).repeat(cluster_size), rng)


def normals(rng, n, width, rho=0.0, cluster_size=1):
    """Standard normal columns with correlation rho. Rows in one cluster have correlation 0.8."""
    draws = rng.standard_normal((n, width + 1))
    if cluster_size > 1:
        shared = rng.standard_normal((n // cluster_size, width + 1)).repeat(cluster_size, axis=0)
        draws = np.sqrt(0.8) * shared + np.sqrt(0.2) * draws
    return np.sqrt(rho) * draws[:, :1] + np.sqrt(1 - rho) * draws[:, 1:]


def factor(normal, levels, ordered=False):
    """Equally likely levels. Unless they are ordered, the order of their labels says nothing."""
    codes = (ndtr(normal) * levels).astype(int)
    labels = [f"level {code:02}" for code in range(levels)]
    shuffled = np.random.default_rng(levels).permutation(levels)
    return pd.Categorical.from_codes(codes if ordered else shuffled[codes], labels, ordered=ordered)


def with_one_9999(values, rng):
    return np.where(np.arange(len(values)) == rng.integers(len(values)), 9999.0, values)


def every_type(rng, n, rho, cluster_size):
    normal = iter(normals(rng, n, 11, rho, cluster_size).T)
    columns = {
        "Gaussian": next(normal),
        "log-normal": np.exp(2 * next(normal)),
        "zero-inflated": np.maximum(next(normal) - 0.5, 0),
        "one 9999": with_one_9999(next(normal), rng),
        "sparse count": poisson.ppf(ndtr(next(normal)), 0.15).astype(int),
        "rare flag": (next(normal) > ndtri(0.98)).astype(int),
        "ordinal": factor(next(normal), 5, ordered=True),
        "4 levels": factor(next(normal), 4),
        "50 levels": factor(next(normal), 50),
        "gaps": np.where(next(normal) > 0.5, np.nan, next(normal)),
    }
    return pd.DataFrame(columns)


def curved(rng, n, cluster_size):
    """Two pairs whose dependence no Gaussian copula has: a parabola and a funnel."""
    first, second, third, fourth = normals(rng, n, 4, 0, cluster_size).T
    return pd.DataFrame(
        {"base": first, "parabola": first**2 + 0.4 * second, "scale": third, "funnel": np.exp(third) * fourth}
    )


def null_columns(kind, table, drivers, n, rng, cluster_size=1):
    """Every type as "single" columns or in one "block"; "curved" pairs; or a "copy" of part of the table."""
    if kind == "copy":
        copied = drivers + list(table.columns.drop(drivers)[:8])
        nulls = draw_rows(table[copied], n, rng, cluster_size)
    elif kind == "curved":
        nulls = curved(rng, n, cluster_size)
    else:
        nulls = every_type(rng, n, {"single": 0.0, "block": 0.6}[kind], cluster_size)
    return nulls.add_prefix(f"{kind} ")


def signal_function(kind, table, drivers):
    """A function of the drivers alone, with mean 0 and variance 1 on the table. A gap counts as the median."""
    known = table[drivers].astype(float)
    median, spread = known.median().to_numpy(), known.std().to_numpy()
    cuts = np.minimum(median, known.where(known < known.max()).max().to_numpy())

    def unscaled(X):
        values = X[drivers].to_numpy(dtype=float)
        values = np.where(np.isnan(values), median, values)
        return SIGNALS[kind](((values - median) / spread).T, (values > cuts).T)

    mean, deviation = unscaled(table).mean(), unscaled(table).std()
    return lambda X: (unscaled(X) - mean) / deviation


def outcome_model(signal, strength, binary):
    """The outcome's mean given the features, and a function that draws it from standard normal noise."""
    noise = NOISE[strength]
    if not binary:
        return signal, lambda X, normal: signal(X) + noise * normal

    def probability(X):
        return 0.01 + 0.98 * expit(1.7 * signal(X) / noise - 1)

    return probability, lambda X, normal: (ndtr(normal) < probability(X)).astype(int)
