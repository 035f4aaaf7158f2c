"""The longest that Ctrl-C would wait in each long job: `python benchmarks/interrupts.py [JOB ...]`.

A timer raises a signal a hundred times a second. Python runs its handler exactly where it would raise
KeyboardInterrupt, so the longest gap between two runs of the handler is the longest wait.
"""

import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.svm import SVR

import unbraid
from common import print_header, print_row
from unbraid import cli
from unbraid.datasets import curved_pairs


def longest_wait(run):
    """The job's seconds, its longest gap, and the function of unbraid that the gap was in."""
    start = last = time.perf_counter()
    longest = 0.0, ""

    def tick(_, frame):
        nonlocal last, longest
        if (gap := time.perf_counter() - last) > longest[0]:
            callers = (each.f_code for each, _ in traceback.walk_stack(frame))
            longest = gap, next((code.co_name for code in callers if "unbraid" in code.co_filename), "")
        last = time.perf_counter()

    signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    run()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return time.perf_counter() - start, *longest


def explaining(kind, study, model=None, **options):
    if model is not None and "cv" not in options:
        model.fit(study.X[:1000], study.y[:1000])
    explain = getattr(unbraid, kind)(
        model if model is not None else study.model, **{"cv": "prefit"} | options
    )
    return lambda: explain(study.X, study.y).summary(simultaneous=True)


def linear(rows, columns):
    """Correlated pairs of columns, and an outcome that follows the first."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    X[:, 1::2] += X[:, ::2]
    return SimpleNamespace(X=X, y=X[:, 0] + rng.standard_normal(rows))


def forest():
    return RandomForestRegressor(30, max_features=5, random_state=0)


def command():
    folder, study = tempfile.TemporaryDirectory(), linear(100_000, 50)
    table = Path(folder.name) / "table.csv"
    pd.DataFrame(study.X).add_prefix("x").assign(y=study.y).round(5).to_csv(table, index=False)
    return lambda: cli.main(
        ["explain", str(table), "--target", "y", "--learner", "linear", "-q", "--out", folder.name]
    )


def transport():
    points = np.random.default_rng(0).standard_normal((2, 10_000, 2))
    return lambda: unbraid.sinkhorn(unbraid.PointCloud(*points), epsilon=0.05).plan


JOBS = {
    "long": lambda: explaining("OTExplainer", linear(100_000, 30), forest()),
    "wide": lambda: explaining("OTExplainer", linear(800, 20_000), forest()),
    "long and wide": lambda: explaining("OTExplainer", linear(5000, 3000), forest()),
    "dense map": lambda: explaining("OTExplainer", linear(500, 2000), forest(), structure="dense"),
    "many draws": lambda: explaining("OTExplainer", linear(20, 20), forest(), nsamples=100_000),
    "black box": lambda: explaining("OTExplainer", linear(500, 20), SVR()),
    "sinkhorn": lambda: explaining("EOTExplainer", curved_pairs(10_000, 10, random_state=0)),
    "flow": lambda: explaining("FlowExplainer", curved_pairs(5000, 10, random_state=0)),
    "conditional": lambda: explaining("ConditionalExplainer", linear(3000, 1000), forest()),
    "loco": lambda: explaining("LOCOExplainer", linear(500, 10), forest(), cv=2),
    "solver": transport,
    "command": command,
}

if __name__ == "__main__":
    print_header("Job", "Time", "Longest wait", "In")
    for name in sys.argv[1:] or JOBS:
        seconds, wait, where = longest_wait(JOBS[name]())
        print_row(name, f"{seconds:.1f} s", f"{wait:.2f} s", f"`{where}`")
