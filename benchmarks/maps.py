"""The three maps on dependence of several shapes: `python benchmarks/maps.py [STUDY ...]`."""

import argparse

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

from common import best_time, print_header, print_row, rate, replicate
from unbraid import EOTExplainer, FlowExplainer, OTExplainer
from unbraid.datasets import curved_pairs, paper_design

MAPS = {"Gaussian": OTExplainer, "Sinkhorn": EOTExplainer, "flow": FlowExplainer}
ROWS = 3000  # the map is fitted on the first 1,000 and judged on the rest


def ring(rng):
    angle = rng.uniform(0, 2 * np.pi, ROWS)
    return np.column_stack([np.cos(angle), np.sin(angle)]) + 0.15 * rng.standard_normal((ROWS, 2))


def funnel(rng):
    first, second = rng.standard_normal((2, ROWS))
    return np.column_stack([first, np.exp(first / 1.5) * second])


def clusters(rng):
    return np.array([[-2, 0], [2, 0], [0, 3]])[rng.integers(3, size=ROWS)] + 0.6 * rng.standard_normal(
        (ROWS, 2)
    )


def chain(rng):
    X = rng.standard_normal((ROWS, 5))
    for link in range(1, 5):
        X[:, link] = 1.5 * np.cos(1.5 * X[:, link - 1]) - 0.4 + 0.5 * X[:, link]
    return X


def driven_by_a_factor(rng):
    site = rng.integers(3, size=ROWS)
    level = np.array([0, 1.5, -1])[site] + np.array([0.3, 1, 2.5])[site] * rng.standard_normal(ROWS)
    return pd.DataFrame(
        {"level": level, "site": np.array(list("abc"))[site], "noise": rng.standard_normal(ROWS)}
    )


SHAPES = {
    "curved pairs, d=10": lambda rng: curved_pairs(ROWS, 10, random_state=rng).X,
    "curved pairs, d=40": lambda rng: curved_pairs(ROWS, 40, random_state=rng).X,
    **{
        f"{shape.__name__} x 2": lambda rng, shape=shape: np.hstack([shape(rng), shape(rng)])
        for shape in (ring, funnel, clusters, chain)
    },
    "a factor sets mean and spread": driven_by_a_factor,
    "the paper's mixture, d=50": lambda rng: paper_design(ROWS, mixture=True, random_state=rng).X,
}


def first_column(X):
    return X.iloc[:, 0] if isinstance(X, pd.DataFrame) else X[:, 0]


def shapes(runs=3):
    """The worst latent distance correlation, as a mean over runs, and the time of one run."""
    print_header("Dependence", *MAPS)
    for name, simulate in SHAPES.items():
        cells = []
        for kind in MAPS.values():
            tables = [simulate(np.random.default_rng(seed)) for seed in range(runs)]
            timed = [
                best_time(lambda X=X, kind=kind: kind(first_column, X[:1000])(X[1000:]), 1) for X in tables
            ]
            worst = np.mean([result.diagnostics.max_dcor for _, result in timed])
            cells.append(f"{worst:.3f} ({np.median([seconds for seconds, _ in timed]):.2f} s)")
        print_row(name, *cells)


def curved_run(seed, kind, d, fitted):
    study = curved_pairs(1000, d, random_state=seed)
    model, cv = (
        (RandomForestRegressor(20, min_samples_leaf=5, max_features=0.5), 5)
        if fitted
        else (study.model, "prefit")
    )
    result = kind(model, cv=cv, random_state=seed, n_jobs=1)(study.X, study.y)
    rejected = result.conf_int().reject_null.to_numpy()
    scores = rejected[2:].mean(), rejected[:2].all(), result.phi_X.sum(), result.diagnostics.max_dcor
    return *scores, *result.phi_X[:2], *result.se_X[:2]


def curved(runs=100):
    """f = x0 on curved pairs, known or learned by a cross-fitted forest."""
    print_header(
        "Map", "d", "Model", "Type-I error", "Both found", "Total", "Worst dcor", "se / spread, x0 and x1"
    )
    for name, d, fitted in (
        ("Sinkhorn", 20, False),
        ("flow", 10, False),
        ("Sinkhorn", 10, True),
        ("flow", 10, True),
    ):
        values = replicate(curved_run, runs // (1 + fitted), MAPS[name], d, fitted)
        ratios = np.sqrt(np.square(values[:, 6:]).mean(axis=0)) / values[:, 4:6].std(axis=0, ddof=1)
        print_row(
            name,
            d,
            "forest" if fitted else "known",
            *map(rate, values[:, :4].T),
            f"{ratios[0]:.2f}, {ratios[1]:.2f}",
        )


if __name__ == "__main__":
    studies = {study.__name__: study for study in (shapes, curved)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=", ".join(studies))
    for name in parser.parse_args().studies or studies:
        studies[name]()
