"""Runs on public data sets: `python benchmarks/real_data.py FOLDER [STUDY ...]`.

The folder holds ctg.csv, support2.csv, hiv_vrc01.csv, hiv_vrc01_groups.csv and srbct_khan.csv.gz;
docs/measurements.md gives their sources.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from common import best_time, rate
from tables import read_ctg, read_hiv, read_hiv_groups, read_srbct, read_support
from unbraid import EOTExplainer, FlowExplainer, OTExplainer


def report(name, run, **options):
    seconds, result = best_time(run, 1)
    table = result.conf_int(**options).sort_values("ranking")
    print(
        f"{name}: {seconds:.1f} s, evaluator {result.evaluator}, {table.reject_null.sum()} of {len(table)} significant"
    )
    print(f"  top: {', '.join(table.index[:8])}", *result.notes, sep="\n  ", flush=True)
    return seconds, result


def fitting_time(model, X, y):
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    return best_time(lambda: [clone(model).fit(X.iloc[train], y.iloc[train]) for train, _ in folds], 1)[0]


def ctg(folder):
    X, y = read_ctg(folder)
    for kind in (OTExplainer, FlowExplainer):
        _, result = report(f"CTG, {kind.__name__}", lambda kind=kind: kind(RandomForestClassifier())(X, y))
        print(f"  worst latent distance correlation {result.diagnostics.max_dcor:.2f}")
    weights = pd.DataFrame(result.weights, X.columns, X.columns)
    block = ["LB", "Mean", "Mode", "Median"]
    print({name: list(weights[name].nlargest(4).index) for name in block})


def logistic_pipeline():
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    return make_pipeline(make_column_transformer(numbers, remainder=text), LogisticRegression(max_iter=500))


def support(folder):
    from lightgbm import LGBMClassifier

    X, y = read_support(folder)
    coded = X.astype(dict.fromkeys(X.columns.difference(X.select_dtypes("number").columns), "category"))
    for model in (HistGradientBoostingClassifier(), LGBMClassifier(verbose=-1)):
        fits = fitting_time(model, coded, y)
        seconds, _ = report(f"SUPPORT, {type(model).__name__}", lambda model=model: OTExplainer(model)(X, y))
        print(f"  fitting the folds: {fits:.1f} s; explaining: {(seconds - fits) / fits:.1f} times that")
    report("SUPPORT, logistic pipeline", lambda: OTExplainer(logistic_pipeline())(X, y))
    report("SUPPORT, EOTExplainer", lambda: EOTExplainer(LGBMClassifier(verbose=-1))(X, y))


def support_noise(folder, runs=20):
    from lightgbm import LGBMClassifier

    X, y = read_support(folder)
    rejected = []
    for seed in range(runs):
        rng, n = np.random.default_rng(seed), len(X)
        noise = {
            "number": rng.standard_normal(n),
            "gappy": np.where(rng.random(n) < 0.3, np.nan, rng.exponential(size=n)),
            "count": rng.poisson(3, n),
            "flag": rng.random(n) < 0.3,
            "text": rng.choice(list("abcd"), n),
            "ordered": pd.Categorical(rng.integers(4, size=n), ordered=True),
        }
        result = OTExplainer(LGBMClassifier(verbose=-1), random_state=seed)(X.assign(**noise), y)
        rejected.append(result.conf_int(features=list(noise)).reject_null.mean())
    print(f"SUPPORT, six noise columns in {runs} runs: rejected {rate(rejected)}")


def hiv(folder):
    X, y = read_hiv(folder)
    groups = read_hiv_groups(folder)
    model = RandomForestClassifier(500, n_jobs=-1)
    print(f"HIV, fitting the folds: {fitting_time(model, X, y):.1f} s")
    report(
        "HIV, with the fits", lambda: OTExplainer(model)(X, y), groups=groups, multitest_method="bonferroni"
    )


def genes(folder):
    X, y = read_srbct(folder)
    report("SRBCT", lambda: OTExplainer(RandomForestClassifier())(X, y), multitest_method="fdr_bh")


STUDIES = {study.__name__: study for study in (ctg, support, support_noise, hiv, genes)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("studies", nargs="*", help=", ".join(STUDIES))
    arguments = parser.parse_args()
    for name in arguments.studies or STUDIES:
        STUDIES[name](arguments.folder)
