"""Do the default call's intervals cover the learner's mean importance? `python benchmarks/refitting.py STUDY`.

The truth in each cell is the mean estimate over its runs, or zero for an independent null. The simulated table has
ten features: five with correlation 0.6, of which the first two have slopes of 0.5; and five independent ones with
slopes of 0.5, 0.25, 0.12, 0 and 0. A real table gives its first ten measurements, standardised, the same slopes; its
rows are drawn without replacement. The noise has variance 1.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

import tables
from common import print_header, print_row, rate, replicate
from learners import LEARNERS
from unbraid import ConditionalExplainer, EOTExplainer, LOCOExplainer, OTExplainer, PermutationExplainer
from unbraid.datasets import linear_blocks
from unbraid.losses import Huber

SLOPES = np.array([0.5, 0.5, 0, 0, 0, 0.5, 0.25, 0.12, 0, 0])
FIRST_SEED = 10_000


def draw(seed, n, table, folder, learner):
    rng = np.random.default_rng([seed, n])
    if table == "simulated":
        X = np.column_stack([linear_blocks(n, 5, rho=0.6, random_state=rng).X, rng.standard_normal((n, 5))])
    else:
        X = rng.choice(tables.measurements(table, folder)[:, :10], n, replace=False)
    return X, LEARNERS[learner].outcome(rng, X @ SLOPES)


def limits(result):
    """Scores, intervals, simultaneous intervals, tests, and whether the contrast of the first two excludes zero."""
    plain, together = result.conf_int(), result.conf_int(simultaneous=True)
    contrast = result.contrast(0, 1, alternative="two-sided").reject_null.item()
    columns = (
        plain.score,
        plain.ci_lower,
        plain.ci_upper,
        together.ci_lower,
        together.ci_upper,
        plain.reject_null,
    )
    return [*columns, np.full(len(plain), contrast)]


def one_run(seed, n, table, folder, learner, explainer=OTExplainer, sampling=None):
    warnings.simplefilter("ignore")
    X, y = draw(seed, n, table, folder, learner)
    keywords = {}
    if sampling == "weights":
        keywords["sample_weight"] = 1 + 2 * (X[:, 0] > 0)
    elif sampling == "clusters":  # five rows share a fifth of the noise's variance, and all of one feature
        keywords["clusters"], shared = (
            np.arange(n) // 5,
            np.random.default_rng(seed).standard_normal((n // 5, 2)).repeat(5, 0),
        )
        y, X[:, 5] = y + SLOPES[5] * (shared[:, 0] - X[:, 5]) + shared[:, 1] / 2, shared[:, 0]
    return limits(explainer(LEARNERS[learner].build(), random_state=seed, n_jobs=1)(X, y, **keywords))


def report(labels, found, signal, simulated=True):
    score, lower, upper, joint_lower, joint_upper, rejected, contrast = found.transpose(1, 0, 2)
    truth = score.mean(axis=0)
    if simulated:  # exactly, since a lasso's intervals for them are narrower than this mean's error
        truth[8:] = 0
    covered = ((lower <= truth) & (truth <= upper)).mean(axis=0)
    joint = ((joint_lower <= truth) & (truth <= joint_upper)).all(axis=1).mean()
    of_nulls = (f"{contrast.mean():.3f}", f"{rejected[:, 8:].mean():.3f}") if simulated else ("", "")
    print_row(*labels, f"{covered[signal].mean():.3f}", f"{covered.min():.3f}", f"{joint:.3f}", *of_nulls)


COLUMNS = "Coverage", "Worst feature", "Simultaneous", "Equal features differ", "Type-I error"


def learners(runs, folder):
    print_header("Learner", "Table", "n", *COLUMNS)
    cells = [("simulated", 200), ("simulated", 1000), ("simulated", 5000)]
    cells += [("ctg", 200), ("support", 1000)] if folder else []
    for table, n in cells:
        for learner in LEARNERS:
            found = replicate(one_run, runs, n, table, folder, learner, first=FIRST_SEED)
            report((learner, table, n), found, slice(8), table == "simulated")


def squared(y, prediction):
    return (y - prediction) ** 2


def methods(runs, folder):
    """Other methods and designs, at n = 500. The comparison methods give the bystanders no signal."""
    print_header("Method", "Learner", *COLUMNS)
    drivers = np.flatnonzero(SLOPES)
    cells = {
        "SCPI": (partial(OTExplainer, method="scpi"), None, slice(8)),
        "Sinkhorn": (EOTExplainer, None, slice(8)),
        "conditional": (ConditionalExplainer, None, drivers),
        "permutation": (PermutationExplainer, None, drivers),
        "LOCO": (LOCOExplainer, None, drivers),
        "Huber loss": (partial(OTExplainer, loss=Huber()), None, slice(8)),
        "a function as the loss": (partial(OTExplainer, loss=squared), None, slice(8)),
        "weights": (OTExplainer, "weights", slice(8)),
        "clusters": (OTExplainer, "clusters", slice(8)),
    }
    for name, (explainer, sampling, signal) in cells.items():
        for learner in ("least squares", "boosting")[: 1 + (name in ("SCPI", "conditional", "permutation"))]:
            found = replicate(
                one_run, runs, 500, "simulated", None, learner, explainer, sampling, first=FIRST_SEED
            )
            report((name, learner), found, signal)


def halves_run(seed, folder, learner):
    warnings.simplefilter("ignore")
    X, y = tables.read_support(folder)
    X = X.select_dtypes("number").loc[:, lambda frame: frame.isna().mean() < 0.01]
    X = stats.zscore(X.fillna(X.median()).to_numpy(float))
    results = [
        OTExplainer(LEARNERS[learner].build(), random_state=seed, n_jobs=1)(X[half], y.to_numpy()[half])
        for half in np.array_split(np.random.default_rng(seed).permutation(len(X)), 2)
    ]
    return [[result.phi_X, result.se_X] for result in results]


def halves(runs, folder):
    """Death in hospital, from SUPPORT's nearly complete numeric columns, in two random halves of the patients."""
    print_header("Learner", "Top five features that differ", "All features")
    for learner in ("logistic", "boosting"):
        (first, first_se), (second, second_se) = replicate(halves_run, runs, folder, learner).transpose(
            1, 2, 0, 3
        )
        differ = np.abs(first - second) > 1.96 * np.hypot(first_se, second_se)
        top = np.argsort(-(first + second).mean(axis=0))[:5]
        print_row(learner, rate(differ[:, top].mean(axis=1)), rate(differ.mean(axis=1)))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (learners, methods, halves)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--data", type=Path, help="the folder of public tables, which `halves` needs")
    parser.add_argument("--runs", type=int, default=300)
    arguments = parser.parse_args()
    studies[arguments.study](arguments.runs, arguments.data)
