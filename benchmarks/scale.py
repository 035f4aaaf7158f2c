"""Wide and long tables: `python benchmarks/scale.py STUDY`. One study for each process, for its peak memory."""

import argparse
import resource
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression

from common import best_time, print_header, print_row, rate, replicate
from unbraid import OTExplainer
from unbraid.datasets import linear_blocks, paper_design


def peak_memory():
    return f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB"


def transcriptome():
    """Five classes, each raising two blocks of 20 genes among 20,531."""

    def tumours(seed):
        X = linear_blocks(801, 20_531, rho=0.6, block_size=20, random_state=seed).X
        labels = np.arange(801) % 5
        X[:, :200] += 1.5 * (np.arange(200) // 40 == labels[:, None])
        return X, labels

    model = RandomForestClassifier(300, n_jobs=-1, random_state=0).fit(*tumours(0))
    X, y = tumours(1)
    seconds, result = best_time(lambda: OTExplainer(model, cv="prefit")(X, y), 1)
    found = result.conf_int(multitest_method="fdr_bh").reject_null.to_numpy()
    print(f"{seconds:.0f} s, {peak_memory()}")
    print(f"found {found[:200].mean():.0%} of the signal genes, and {found[200:].sum()} others")
    print(*result.notes)


def _wide_run(seed, width, with_factor, structure):
    beta = np.zeros(width)
    beta[[0, 1, 10, 20]] = 1, 0.5, 1, -1
    study = linear_blocks(300, width, rho=0.6, block_size=10, coefficients=beta, random_state=seed)
    # The factor runs through the first half of the columns, which it makes bystanders.
    loadings = 0.7 * with_factor * (np.arange(width) < width // 2)
    X = study.X + np.random.default_rng([seed, 1]).standard_normal((300, 1)) * loadings
    y = study.y + (X - study.X) @ beta
    model = LinearRegression().fit(X[:2], y[:2])
    model.coef_, model.intercept_ = beta, 0.0
    table = OTExplainer(model, cv="prefit", structure=structure, random_state=seed, n_jobs=1)(X, y).conf_int()
    total, nulls = study.importance.sum() + (loadings @ beta) ** 2, max(30, width // 2 * with_factor)
    return (
        table.reject_null[nulls:].mean(),
        table.reject_null[:30].mean(),
        table.score.sum() / total,
        table.score[:30].sum() / total,
    )


def wide(runs=100):
    """A known linear model at n = 300; the narrow rows show both maps where "auto" switches between them."""
    print_header(
        "Columns", "Data", "Map", "Type-I error", "Power", "Total / truth", "Signal blocks / total truth"
    )
    for width, structure in ((2000, "auto"), (100, "dense"), (100, "blocks")):
        for with_factor in (False, True):
            values = replicate(_wide_run, runs, width, with_factor, structure)
            print_row(
                width, "factor and blocks" if with_factor else "blocks", structure, *map(rate, values.T)
            )


def long():
    """LightGBM on a memory-mapped float32 table."""
    from lightgbm import LGBMRegressor

    train = paper_design(20_000, random_state=0)
    model = LGBMRegressor(verbose=-1).fit(train.X, train.y)
    with tempfile.TemporaryDirectory() as folder:
        X = np.lib.format.open_memmap(Path(folder) / "X.npy", "w+", np.float32, (1_000_000, 50))
        y = np.empty(len(X))
        for part in range(10):
            study, rows = (
                paper_design(100_000, random_state=1 + part),
                slice(100_000 * part, 100_000 * (part + 1)),
            )
            X[rows], y[rows] = study.X, study.y
        for rows in (100_000, 1_000_000):
            seconds, _ = best_time(
                lambda rows=rows: OTExplainer(model, cv="prefit")(X[:rows], y[:rows]).conf_int(), 1
            )
            print(f"{rows:,} rows: {seconds:.1f} s, {peak_memory()}", flush=True)


def frames():
    """What a numeric frame costs beside an array."""
    study = paper_design(2000, random_state=0)
    frame = pd.DataFrame(study.X).add_prefix("x")
    for model, evaluator in (
        (RandomForestRegressor(20), "auto"),
        (LinearRegression(), "auto"),
        (LinearRegression(), "predict"),
    ):
        times = []
        for X in (study.X, frame):
            explainer = OTExplainer(model.fit(X, study.y), cv="prefit", evaluator=evaluator)
            times.append(best_time(lambda X=X, explainer=explainer: explainer(X, study.y), 7)[0])
        print(
            f"{type(model).__name__}, {evaluator}: array {times[0]:.3f} s, frame {times[1] / times[0]:.2f} times that"
        )


if __name__ == "__main__":
    studies = {study.__name__: study for study in (transcriptome, wide, long, frames)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    studies[parser.parse_args().study]()
