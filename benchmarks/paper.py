"""The Flow-DFI paper's studies.

python benchmarks/paper.py simulation [--runs 100]    AUC, power and type-I error over its grid
python benchmarks/paper.py selection FOLDER           accuracy of the top features, on CTG and the gene data
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from common import print_header, print_row, rate, replicate
from tables import read_ctg, read_srbct
from unbraid import ConditionalExplainer, EOTExplainer, FlowExplainer, LOCOExplainer, OTExplainer
from unbraid.datasets import paper_design
from unbraid.models.sklearn import ScikitLearn

METHODS = {
    "Gaussian": OTExplainer,
    "Sinkhorn": EOTExplainer,
    "flow": FlowExplainer,
    "CPI": ConditionalExplainer,
}


class SharedFits(ScikitLearn):
    """Fits each fold once for all the explainers, since the fits are nearly all of the cost."""

    def __init__(self, estimator):
        super().__init__(estimator)
        self.fits = {}

    def fit(self, X, training):
        if training.seed not in self.fits:
            self.fits[training.seed] = super().fit(X, training)
        return self.fits[training.seed]


def judged(result, active, nulls):
    table = result.conf_int()
    score, rejected = table.score.to_numpy(), table.reject_null.to_numpy()
    auc = roc_auc_score([1] * len(active) + [0] * len(nulls), score[[*active, *nulls]])
    return auc, rejected[active].mean(), rejected[nulls].mean()


def simulation_run(seed, n, rho, methods):
    study = paper_design(n, rho, random_state=seed)
    model = SharedFits(RandomForestRegressor(100, min_samples_leaf=5))
    results = (
        kind(model, random_state=seed, n_jobs=1)(study.X, study.y) for kind in map(METHODS.get, methods)
    )
    return [judged(result, study.active, study.nulls) for result in results]


def loco_run(seed, n, rho):
    """LOCO refits for every feature, so it scores only five of the forty nulls."""
    study = paper_design(n, rho, random_state=seed)
    model = RandomForestRegressor(100, min_samples_leaf=5)
    groups = {column: [column] for column in [*study.active, *study.nulls[::8]]}
    return judged(
        LOCOExplainer(model, groups=groups, random_state=seed, n_jobs=1)(study.X, study.y),
        np.arange(5),
        np.arange(5, 10),
    )


def simulation(runs, sizes, rhos, methods, first):
    print_header("n", "rho", "Method", "Runs", "AUC", "Power", "Type-I error")
    resamplers = [name for name in methods if name != "LOCO"]
    for n in sizes:
        for rho in rhos:
            values = replicate(simulation_run, runs, n, rho, resamplers, first=first).transpose(1, 0, 2)
            found = dict(zip(resamplers, values, strict=True))
            if "LOCO" in methods:
                found["LOCO"] = replicate(loco_run, max(runs // 10, 2), n, rho, first=first)
            for name, each in found.items():
                print_row(n, rho, name, len(each), *map(rate, each.T))


def forest():
    return RandomForestClassifier(200, random_state=0)


def by_clusters_then_cpi(X, y):
    """CPI on the most central feature of each cluster of correlated features."""
    similarity = np.nan_to_num(np.abs(np.corrcoef(X.rank().T)))
    tree = hierarchy.linkage(squareform(1 - similarity, checks=False).clip(0), "average")
    labels = hierarchy.fcluster(tree, min(2 * X.shape[1] // 3, len(X) // 2 - 1), "maxclust")
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    centres = [each[similarity[np.ix_(each, each)].sum(axis=1).argmax()] for each in members]
    scores = np.full(X.shape[1], -np.inf)
    scores[centres] = ConditionalExplainer(forest(), n_jobs=1)(X.iloc[:, centres], y).phi_X
    return scores


def by_shap(X, y):
    import shap

    values = shap.TreeExplainer(forest().fit(X, y)).shap_values(
        X.iloc[:: 1 + len(X) // 200], check_additivity=False
    )
    return np.abs(values).mean(axis=(0, 2))


SELECTORS = {
    "Gaussian": lambda X, y: OTExplainer(forest(), n_jobs=1)(X, y).phi_X,
    "Gaussian, no labels": lambda X, y: OTExplainer(forest().fit(X, y), n_jobs=1)(X).phi_X,
    "clusters, then CPI": by_clusters_then_cpi,
    "SHAP": by_shap,
    "the forest's own": lambda X, y: forest().fit(X, y).feature_importances_,
}


def selection_run(number, X, y, sizes):
    train, test = list(StratifiedKFold(5, shuffle=True, random_state=number // 5).split(X, y))[number % 5]
    accuracies = []
    for select in SELECTORS.values():
        ranked = pd.Series(select(X.iloc[train], y.iloc[train]), X.columns).sort_values(ascending=False).index
        fits = (forest().fit(X[ranked[:size]].iloc[train], y.iloc[train]) for size in sizes)
        accuracies.append([fit.score(X[fit.feature_names_in_].iloc[test], y.iloc[test]) for fit in fits])
    return accuracies


def selection(folder):
    """Features are chosen inside each training fold, and a forest on them is scored on the held-out fold."""
    print_header("Data", "Top", *SELECTORS)
    for name, (X, y), sizes, folds in (
        ("CTG", read_ctg(folder), (3, 5, 10), 5),
        ("SRBCT", read_srbct(folder), (5, 20), 20),
    ):
        values = replicate(selection_run, folds, X, y, sizes)
        for position, size in enumerate(sizes):
            print_row(name, size, *map(rate, values[:, :, position].T))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=["simulation", "selection"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 400, 1000])
    parser.add_argument("--rho", type=float, nargs="+", default=[0.4, 0.6, 0.8])
    parser.add_argument("--methods", nargs="+", choices=[*METHODS, "LOCO"], default=["Gaussian", "CPI"])
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.study == "simulation":
        simulation(arguments.runs, arguments.rows, arguments.rho, arguments.methods, arguments.first_seed)
    else:
        selection(arguments.folder)
