"""The three maps on dependence of several shapes: `python benchmarks/maps.py [STUDY ...]`.

The studies of real tables need `--data FOLDER`, with ctg.csv and support2.csv.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestRegressor

import tables
from common import print_header, print_row, rate, replicate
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
    """The worst latent distance correlation, as a mean over runs."""
    print_header("Dependence", *MAPS)
    for name, simulate in SHAPES.items():
        cells = []
        for kind in MAPS.values():
            samples = [simulate(np.random.default_rng(seed)) for seed in range(runs)]
            worst = [kind(first_column, X[:1000])(X[1000:]).diagnostics.max_dcor for X in samples]
            cells.append(f"{np.mean(worst):.3f}")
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


def real_table(name, folder):
    X, y = tables.read(name, folder)
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")), y


def booster(y):
    kind = LGBMClassifier if y.nunique() == 2 else LGBMRegressor
    return kind(n_estimators=100, num_leaves=8, verbose=-1)


def real(folder):
    """Each map's label and worst pair under a cross-fitted booster, and the tests of two U-shaped vital signs."""
    print_header("Table", *MAPS)
    results = {}
    for name in ("breast_cancer", "diabetes", "ctg", "support"):
        X, y = real_table(name, folder)
        results[name] = [kind(booster(y))(X, y) for kind in MAPS.values()]
        found = [result.diagnostics for result in results[name]]
        print_row(
            name, *(f"{each.independence}: {each.max_dcor:.2f}, {each.excess_dcor:.2f}" for each in found)
        )
    print_header("SUPPORT", *MAPS)
    for feature in ("resp", "hrt"):
        tests = [result.conf_int().loc[feature] for result in results["support"]]
        print_row(feature, *(f"{1000 * test.score:.2f} (p = {test.pvalue:.2g})" for test in tests))
    print_row("total", *(f"{1000 * result.phi_X.sum():.0f}" for result in results["support"]))


def totals(folder):
    """The total importance on CTG, as a multiple of the variance of a known model."""
    X, _ = real_table("ctg", folder)
    models = {
        "ASTV": lambda rows: rows["ASTV"],
        "a sum of four columns": lambda rows: (
            (rows / X.std())[["ASTV", "ALTV", "Mean", "AC"]] @ [1, 1, -1, -1]
        ),
        "DP, which is 92% zeros": lambda rows: rows["DP"],
        "whether AC is above 0": lambda rows: 1.0 * (rows["AC"] > 0),
    }
    options = {FlowExplainer: {"map": FlowExplainer(None).fit_map(X)}}
    print_header("Model", *MAPS)
    for name, model in models.items():
        results = [kind(model, **options.get(kind, {}))(X) for kind in MAPS.values()]
        print_row(name, *(f"{result.phi_X.sum() / model(X).var():.2f}" for result in results))


def planted_run(seed, kind, X):
    """Eight of CTG's columns, the same from other rows, and four more, each from rows of its own."""
    rng = np.random.default_rng(seed)
    widths = [slice(8), slice(8), *(slice(column, column + 1) for column in (2, 6, 14, 20))]
    X = np.hstack([X[rng.permutation(len(X))[:500], columns] for columns in widths])
    result = kind(lambda rows: 1.0 * (rows[:, 1] > 0), random_state=seed, n_jobs=1)(X)
    rejected = result.conf_int().reject_null.to_numpy()
    return result.phi_X[8:].any(), rejected[8:].mean(), rejected[1]


def planted(folder, runs=100):
    """Whether independent columns stay outside the block that a threshold model uses."""
    X = real_table("ctg", folder)[0].to_numpy()
    print_header("Map", "A null column joined the block", "Type-I error", "Driver found")
    for name, kind in MAPS.items():
        print_row(name, *map(rate, replicate(planted_run, runs, kind, X).T))


def support_time(folder):
    """One whole call of the flow with a fitted booster, once torch is loaded."""
    X, y = real_table("support", folder)
    explainer = FlowExplainer(booster(y).fit(X, y), cv="prefit")
    FlowExplainer(None).fit_map(curved_pairs(200, 2, random_state=0).X)
    wall, processor = time.perf_counter(), time.process_time()
    explainer(X, y).conf_int()
    print(
        f"\n{time.perf_counter() - wall:.1f} s, and {time.process_time() - processor:.1f} s of processor time"
    )


if __name__ == "__main__":
    studies = {study.__name__: study for study in (shapes, curved, real, totals, planted, support_time)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=", ".join(studies))
    parser.add_argument("--data", type=Path, help="the folder that holds the public tables")
    parser.add_argument("--runs", type=int, default=100, help="for curved and planted")
    given = parser.parse_args()
    for name in given.studies or (studies if given.data else ["shapes", "curved"]):
        arguments = {"runs": given.runs} if name in ("curved", "planted") else {}
        if name not in ("shapes", "curved"):
            arguments["folder"] = given.data or parser.error(f"{name} needs --data")
        studies[name](**arguments)
