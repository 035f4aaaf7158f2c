"""Timing, repetition and tables for the benchmarks."""

import time

import numpy as np
from joblib import Parallel, delayed


def best_time(run, repeats=3):
    """The shortest of several runs in seconds, and the last run's value."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        value = run()
        times.append(time.perf_counter() - start)
    return min(times), value


def replicate(run, runs, *arguments, first=0):
    """`run(seed, *arguments)` for consecutive seeds, one on each core, stacked."""
    return np.array(
        Parallel(n_jobs=-1)(delayed(run)(seed, *arguments) for seed in range(first, first + runs)),
        dtype=float,
    )


def rate(values):
    """A mean over runs, with its simulation error."""
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.3f}"


def print_header(*titles):
    print("\n| " + " | ".join(titles) + " |\n|" + "---|" * len(titles), flush=True)


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
