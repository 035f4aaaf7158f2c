"""What each term of the variance earns: `python benchmarks/ablation.py [--data FOLDER] [--runs 100]`.

Each run is scored once, and its intervals are then built with each function of `inference/terms.py` switched off in
turn. A row gives the cell that is worst without that term, with its rate with and without it. Type-I errors come
from the cheaper cells of false_discoveries.py, and coverage from those of calibration.py and refitting.py.
"""

import argparse
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import refitting
from calibration import mixed_model, mixed_table
from common import print_header, print_row, replicate
from false_discoveries import CELLS
from learners import LEARNERS
from scenarios import LIVE, SCENARIOS
from unbraid import EOTExplainer, OTExplainer
from unbraid.datasets import curved_pairs, linear_blocks
from unbraid.explainers import base
from unbraid.inference import terms
from unbraid.inference.intervals import Reference, interval_table

# What each function gives when it is off: a factor is 1, and anything else 0.
OFF = dict.fromkeys(
    (name for name, value in vars(terms).items() if getattr(value, "__module__", "") == terms.__name__), 0
)
OFF |= {"missing_inflation": 1, "overfit_factor": 1, "thresholding_factor": 1}


def variants(run):
    """For all the terms and then without each: the scores, limits and tests of `run()`'s features."""
    warnings.simplefilter("ignore")

    def scored():
        with mock.patch.object(base, "estimates_of", wraps=base.estimates_of) as spy:
            return run(), spy.call_args.args

    result, arguments = scored()
    reference = Reference((result.settings.clusters or np.inf) - 1)

    def table(arguments=arguments):
        every = base.estimates_of(*arguments)[0].chosen(pd.Index(result.feature_names), slice(None))
        found = interval_table(every, reference, 0, alpha=0.05, alternative="greater", margin=0)
        return found[["score", "ci_lower", "ci_upper", "reject_null"]].astype(float)

    tables = [table()]
    for name, off in OFF.items():
        real = getattr(terms, name)
        with mock.patch.object(terms, name, lambda *given, real=real, off=off: real(*given) * 0 + off):
            # This one acts while the rows are scored.
            again = name == "training_scores" and result.settings.folds
            tables.append(table(scored()[1]) if again else table())
    return tables


def null_run(seed, cell, folder):
    problem = cell.input.draw(seed, folder)
    prefit = problem.y is not None and cell.input.learner == "known"
    explainer = OTExplainer(
        problem.model,
        cv="prefit" if prefit else 5 if problem.y is not None else None,
        random_state=seed,
        n_jobs=1,
    )
    tables = variants(lambda: explainer(problem.X, problem.y, **problem.keywords))
    return [table.reject_null[problem.nulls].mean() for table in tables]


def known(name, shape):
    def run(seed):
        X, y, keywords = SCENARIOS[name].sample(np.random.default_rng(seed), 500, shape)
        return OTExplainer(SCENARIOS[name].model, cv="prefit", random_state=seed, n_jobs=1)(X, y, **keywords)

    return run, lambda: SCENARIOS[name].truth(shape)


def refitted(learner, **options):
    def run(seed):
        explainer = OTExplainer(LEARNERS[learner].build(), cv=5, random_state=seed, n_jobs=1, **options)
        return explainer(*refitting.draw(seed, 300, "simulated", None, learner))

    return run, None


def weak(n, model):
    def run(seed, n=n, **options):
        X = linear_blocks(n, 21, rho=0.12, block_size=21, random_state=seed).X
        return OTExplainer(model, random_state=seed, n_jobs=1, **options)(X)

    return run, lambda: run(2**20, 100_000, structure="dense").phi_X


def wide_factor(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((100, 150)) + rng.standard_normal((100, 1)) * (np.arange(150) < 100)
    return OTExplainer(lambda X: X[:, :100].mean(axis=1), random_state=seed, n_jobs=1)(X)


def mostly_missing(seed):
    table, y = mixed_table(seed, 500)
    table.loc[np.random.default_rng(seed).random(500) < 0.6, "a level"] = np.nan
    return OTExplainer(mixed_model, cv="prefit", random_state=seed, n_jobs=1)(table.iloc[:, :LIVE], y)


def curved(seed):
    study = curved_pairs(500, 2, random_state=seed)
    return EOTExplainer(study.model, random_state=seed, n_jobs=1)(study.X)


# Each has a run, and its truth; None stands for the mean over the runs.
COVERAGE = {
    "known, non-linear": known("non-linear", "Gaussian"),
    "known, log-normal": known("linear", "log-normal"),
    "known, long tail": known("linear", "log-normal, long tail"),
    "weak links": weak(200, lambda X: X[:, 0]),
    "weak links, threshold": weak(500, lambda X: X[:, 0] > 0),
    "mostly missing": (mostly_missing, None),
    "shared factor": (wide_factor, None),
    "Sinkhorn": (curved, None),
    "least squares": refitted("least squares"),
    "lasso": refitted("lasso"),
    "boosting": refitted("boosting"),
    "lasso, SCPI": refitted("lasso", method="scpi"),
}


def coverage_run(seed, name):
    return variants(lambda: COVERAGE[name][0](seed))


def coverage(name, runs):
    score, lower, upper, _ = replicate(coverage_run, runs, name).transpose(3, 1, 0, 2)
    truth = score[0].mean(axis=0)[:8] if COVERAGE[name][1] is None else COVERAGE[name][1]()
    return ((lower[..., : len(truth)] <= truth) & (truth <= upper[..., : len(truth)])).mean(axis=(1, 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public tables")
    parser.add_argument(
        "--runs", type=int, default=200, help="for coverage; a tenth as many for each null cell"
    )
    arguments = parser.parse_args()
    cheap = [
        cell
        for cell in CELLS
        if cell.map == "gaussian" and cell.input.n <= 600 and cell.input.table not in ("hiv", "single_cells")
    ]
    errors = pd.DataFrame(
        {
            cell.name: replicate(null_run, arguments.runs // 10, cell, arguments.data).mean(axis=0)
            for cell in cheap
        }
    )
    covered = pd.DataFrame({name: coverage(name, arguments.runs) for name in COVERAGE})
    print_header(
        "Without",
        f"Mean type-I error in {len(cheap)} cells",
        "Cell whose coverage moves most",
        "With",
        "Without",
    )
    print_row("nothing", f"{errors.iloc[0].mean():.3f}", "", "", "")
    for at, name in enumerate(OFF, 1):
        cell = (covered.iloc[at] - covered.iloc[0]).abs().idxmax()
        print_row(
            f"`{name}`",
            f"{errors.iloc[at].mean():.3f}",
            cell,
            f"{covered[cell][0]:.3f}",
            f"{covered[cell][at]:.3f}",
        )
