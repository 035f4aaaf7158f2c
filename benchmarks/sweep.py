"""Every explainer, by model family, size and interface, beside fdfi and hidimstat.

python benchmarks/sweep.py python|r|command [--explainers ...] [--families ...] [--sizes ...] [--alone]

A cell gives unbraid's seconds and its lead over the peer, which is stopped once it is far behind.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

import unbraid
from common import best_time, print_header, print_row
from peers import PEERS, peer_scores
from unbraid.explainers.choices import EXPLAINERS, MAPS

HERE = Path(__file__).parent
SIZES = {"tiny": (100, 6), "usual": (800, 24), "ten times": (8000, 24)}
TRAINING_ROWS = 800


def signal_of(X):
    return np.sin(X[:, 0]) + X[:, 1] * X[:, 3] + np.abs(X[:, 4])


class Signal(RegressorMixin, BaseEstimator):
    """The true function in an estimator's form, which hidimstat needs."""

    def fit(self, X, y):
        self.n_features_in_ = X.shape[1]
        return self

    def predict(self, X):
        return signal_of(np.asarray(X))


MODELS = {
    "linear": Ridge(),
    "forest": RandomForestRegressor(100, min_samples_leaf=5, max_features=1 / 3, random_state=0),
    "boosting": HistGradientBoostingRegressor(max_iter=60, random_state=0),
    "network": MLPRegressor(hidden_layer_sizes=(64, 32), max_iter=40, random_state=0),
    "kernel": SVR(epsilon=1.0),
    "function": Signal(),
}
FAMILIES = {
    "python": list(MODELS),
    "r": ["linear", "forest", "black box", "function"],
    "command": ["linear", "forest", "boosting"],
}


def simulate(rows, columns, seed):
    """Triples of a normal column, one that bends with it and a correlated one; every sixth column is a flag."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    X[:, 1::3] = 0.6 * X[:, 1::3] + 0.5 * X[:, 0::3] + 0.4 * X[:, 0::3] ** 2
    X[:, 2::3] = 0.8 * X[:, 2::3] + 0.6 * X[:, 0::3]
    X[:, 5::6] = X[:, 5::6] > 0.5
    return X, signal_of(X) + rng.standard_normal(rows)


def samples(size):
    rows, columns = SIZES[size]
    return simulate(min(rows, TRAINING_ROWS), columns, 1), simulate(rows, columns, 2)


def write(sample, path):
    pd.DataFrame(sample[0]).add_prefix("x").assign(y=sample[1]).to_csv(path, index=False)
    return path


def seconds(run, limit=0):
    """The best of three for a quick job. One that is stopped at `limit` takes infinitely long."""

    def stop(*_):
        raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        first = best_time(run, 1)[0]
    except KeyboardInterrupt:
        if signal.getitimer(signal.ITIMER_REAL)[0] or not limit:
            raise
        return np.inf
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return min(first, best_time(run, 2)[0]) if first < 1.5 else first


def cell(ours, peers, patience):
    """`peers` are ways to run the peer. Each may take `patience` times as long as we do, from 3 to 10 s more."""
    our_time = seconds(ours)
    if not peers:
        return f"{our_time:.3g}"
    limit = our_time + np.clip(patience * our_time, 3, 10)
    best = min(seconds(peer, limit) for peer in peers)
    lead = min(best, limit) / our_time
    return f"{our_time:.3g} ({'>' if best > limit else ''}{lead:.{int(lead < 10)}f}x)"


def python_cells(explainer, size, families, alone, folder):
    training, (X, y) = samples(size)
    kind = getattr(unbraid, EXPLAINERS[explainer])
    for family in families:
        model = clone(MODELS[family]).fit(*training)
        rows, cv = (X, y), "prefit"
        if explainer == "loco":
            rows = [np.concatenate(pair) for pair in zip(training, (X, y), strict=True)]
            cv = [np.split(np.arange(len(rows[1])), [len(training[1])])]
        explain = kind(signal_of if family == "function" and cv == "prefit" else model, cv=cv, progress=False)

        def peer(n_jobs, model=model):
            fitted = clone(model).fit(*training) if explainer == "loco" else model
            peer_scores(explainer, fitted, X, y, training=training, n_jobs=n_jobs)

        if explainer == "loco" or size == "tiny":  # so that neither side is timed starting workers or torch
            explain(*rows)
        jobs = [] if alone else [1] if explainer in MAPS else [-1, 1]
        yield cell(
            lambda explain=explain, rows=rows: explain(*rows).conf_int(),
            [lambda n_jobs=n_jobs, peer=peer: peer(n_jobs) for n_jobs in jobs],
            patience=20,
        )


def r_cells(explainer, size, families, alone, folder):
    tables = [write(sample, folder / f"{at}.csv") for at, sample in enumerate(samples(size))]
    command = ["Rscript", HERE / "sweep.R", *tables, explainer, *families]
    return [f"{float(time):.3g}" for time in subprocess.check_output(command, text=True).split()]


def command_cells(explainer, size, families, alone, folder):
    def process(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    table = write(samples(size)[1], folder / "table.csv")
    choice = ["--map" if explainer in MAPS else "--explainer", explainer]
    for family in families:
        options = ["--target", "y", "--out", folder / "out", "--learner", family, "--no-report", *choice]
        options += ["--repeats", "1"]  # the peers cross-fit once, however small the table
        peers = [] if alone else [process(HERE / "peers.py", explainer, family, table, folder)]
        yield cell(process("-m", "unbraid", "explain", table, *options), peers, patience=0.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("interface", choices=FAMILIES)
    parser.add_argument("--explainers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--families", nargs="+")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"  # for worker processes
    families = arguments.families or FAMILIES[arguments.interface]
    cells = {"python": python_cells, "r": r_cells, "command": command_cells}[arguments.interface]
    print_header("Explainer", "Size", *families)
    with tempfile.TemporaryDirectory() as scratch:
        for explainer in arguments.explainers:
            for size in arguments.sizes:
                print_row(explainer, size, *cells(explainer, size, families, arguments.alone, Path(scratch)))
