"""Coverage, type-I error and power, with their simulation error: `python benchmarks/calibration.py [STUDY ...]`.

Coverage is that of 95% intervals, over the features whose importance is above zero. Tests are one-sided at 5%.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn.linear_model import LinearRegression

from common import print_header, print_row, rate, replicate
from scenarios import LIVE, SCENARIOS, SHAPES
from unbraid import ConditionalExplainer, LOCOExplainer, OTExplainer
from unbraid.datasets import block_correlation, linear_blocks


def judged(result, truth):
    table = result.conf_int()
    live, null = table[: len(truth)], table[len(truth) :]
    return (
        ((live.ci_lower <= truth) & (truth <= live.ci_upper)).mean(),
        null.reject_null.mean(),
        live.reject_null.mean(),
    )


def known_run(seed, name, shape, truth):
    scenario = SCENARIOS[name]
    X, y, keywords = scenario.sample(np.random.default_rng(seed), 500, shape)
    explainer = OTExplainer(scenario.model, cv="prefit", random_state=seed, n_jobs=1, **scenario.options)
    return judged(explainer(X, y, **keywords), truth)


def mixed_table(seed, n):
    """Two copies of a measurement with gaps, a flag, a count, a factor and a grade. The first copy matters."""
    rng = np.random.default_rng(seed)
    latent = linear_blocks(n, 10, rho=0.6, random_state=rng).X
    columns = {}
    for copy, block in zip("ab", (latent[:, :5].T, latent[:, 5:].T), strict=True):
        columns |= {
            f"{copy} level": np.where(rng.random(n) < 0.15, np.nan, block[0]),
            f"{copy} flag": block[1] > 0.5,
            f"{copy} count": np.digitize(block[2], [-1, 0, 0.7, 1.3]),
            f"{copy} site": pd.Categorical.from_codes(np.digitize(block[3], [-0.4, 0.6]), list("qrp")),
            f"{copy} grade": pd.Categorical.from_codes(
                np.digitize(block[4], [-0.5, 0.8]), list("xyz"), ordered=True
            ),
        }
    table = pd.DataFrame(columns)
    return table, mixed_model(table) + rng.standard_normal(n)


def mixed_model(table):
    return table["a level"].fillna(0) + table["a flag"] + 0.3 * table["a count"] + (table["a site"] == "r")


def mixed_run(seed, truth):
    return judged(
        OTExplainer(mixed_model, cv="prefit", random_state=seed, n_jobs=1)(*mixed_table(seed, 500)), truth
    )


def least_squares_run(seed):
    study = linear_blocks(random_state=seed)
    result = OTExplainer(LinearRegression(), method="scpi", random_state=seed, n_jobs=1)(study.X, study.y)
    return judged(result, study.importance[:LIVE])


def known(runs=400):
    """n = 500 throughout."""
    print_header("Outcome", *SHAPES, "Worst type-I error")
    for name, scenario in SCENARIOS.items():
        cells = np.array(
            [replicate(known_run, runs, name, shape, scenario.truth(shape)).mean(axis=0) for shape in SHAPES]
        )
        print_row(name, *(f"{each:.3f}" for each in (*cells[:, 0], cells[:, 1].max())))
    print_header("Outcome", "Features", "Coverage", "Type-I error", "Power")
    # Snapping has no closed form, so this truth is the package's own answer on 300,000 rows.
    truth = OTExplainer(mixed_model, cv="prefit")(*mixed_table(2**20, 300_000)).phi_X[:LIVE]
    print_row("linear", "mixed types, gaps", *map(rate, replicate(mixed_run, runs, truth).T))
    print_row(
        "cross-fitted least squares, SCPI", "Gaussian", *map(rate, replicate(least_squares_run, runs).T)
    )


def weak_run(seed, n, model, truth):
    rng = np.random.default_rng(seed)
    X = linear_blocks(n, 21, rho=0.12, block_size=21, random_state=rng).X
    table = OTExplainer(model, cv="prefit", random_state=seed, n_jobs=1)(
        X, model(X) + rng.standard_normal(n)
    ).conf_int()
    covered = ((table.ci_lower <= truth) & (truth <= table.ci_upper)).to_numpy()
    return covered[1:].mean(), covered[0]


def weak(runs=300):
    """One driver and 20 bystanders, with every correlation 0.12: too weak to find in most pairs."""
    print_header("Model", "n", "Bystanders' coverage", "Driver's coverage")
    root = linalg.sqrtm(block_correlation(21, 21, 0.12)).real
    # Redrawing latent j leaves x0 a correlation of 1 - root[0, j]^2 with its old value.
    models = {
        "x0": (lambda X: X[:, 0], root[0] ** 2),
        "2 [x0 > 0]": (lambda X: 2.0 * (X[:, 0] > 0), 2 * np.arccos(1 - root[0] ** 2) / np.pi),
    }
    for name, (model, of_latents) in models.items():
        for n in (200, 500, 2000):
            print_row(name, n, *map(rate, replicate(weak_run, runs, n, model, root**2 @ of_latents).T))


def conditional_run(seed, kind, options):
    study = linear_blocks(random_state=seed)
    variance = 0.2 * (1 + 4 * 0.8) / (1 + 3 * 0.8)  # of one feature, given the other four in its block
    model = study.model if "cv" in options else LinearRegression()
    result = kind(model, random_state=seed, n_jobs=1, **options)(study.X, study.y)
    return judged(result, variance * np.array([1, 0.25]))


def conditional(runs=200):
    print_header("Method and model", "Coverage", "Type-I error", "Power")
    methods = {
        "CPI, known model": (ConditionalExplainer, {"cv": "prefit"}),
        "CPI, least squares": (ConditionalExplainer, {}),
        "SCPI, least squares": (ConditionalExplainer, {"method": "scpi"}),
        "LOCO, least squares": (LOCOExplainer, {}),
    }
    for name, method in methods.items():
        print_row(name, *map(rate, replicate(conditional_run, runs, *method).T))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (known, weak, conditional)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=", ".join(studies))
    for name in parser.parse_args().studies or studies:
        studies[name]()
