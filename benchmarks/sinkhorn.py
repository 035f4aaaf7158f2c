"""Time Sinkhorn against POT's fastest method that converges, at equal marginal error.

Both start from the same cost matrix and return the plan. POT runs first; its L1 marginal error is measured,
and unbraid must then reach an error no larger. Each further POT method gets only the best time so far.
unbraid's time is the median of three runs; POT's is the best of four, or its one run if that took over 2 s.

Run: python benchmarks/sinkhorn.py [--points 500 2000 5000] [--epsilon 1 0.1 0.02]
"""

import argparse
import math
import multiprocessing
import time
import timeit
import warnings

import numpy as np
import ot
from scipy.spatial.distance import cdist

from unbraid._core import thread_count
from unbraid.transport import PointCloud, sinkhorn

METHODS = ["sinkhorn", "sinkhorn_stabilized", "sinkhorn_epsilon_scaling", "sinkhorn_log", "greenkhorn"]


def make_points(n, dimensions, curved):
    """Normal points, or curved pairs with a long tail, against as many normal points."""
    x, y = np.random.default_rng(0).normal(size=(2, n, dimensions))
    if curved:
        x[:, 1::2] = 0.9 * (x[:, :-1:2] ** 2 - 1) / math.sqrt(2) + 0.44 * x[:, 1::2]
    return PointCloud(x, y)


def marginal_error(plan):
    return sum(np.abs(plan.sum(axis=axis) - 1 / len(plan)).sum() for axis in (0, 1))


def run_pot(points, epsilon, method, tol, repeats, pipe):
    warnings.simplefilter("ignore")
    cost = cdist(points.x, points.y, "sqeuclidean")
    n = len(cost)
    masses = np.full(n, 1 / n)
    # Each method stops on its own norm of the residual. These match an L1 error of about tol.
    thresholds = {"greenkhorn": tol / n, "sinkhorn_epsilon_scaling": tol**2 / n}
    threshold = thresholds.get(method, tol / math.sqrt(n))
    pipe.send("started")
    seconds = math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        plan = ot.sinkhorn(masses, masses, cost, epsilon, method=method, stopThr=threshold, numItermax=10**9)
        seconds = min(seconds, time.perf_counter() - start)
    pipe.send((seconds, marginal_error(plan)))


def time_pot(points, epsilon, method, tol, limit, repeats=1):
    """Seconds and error, or None if the method ran out of time. POT can be stopped only with its process."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.Process(target=run_pot, args=(points, epsilon, method, tol, repeats, sender))
    process.start()
    sender.close()
    try:
        receiver.recv()
        return receiver.recv() if receiver.poll(limit) else None
    finally:
        process.kill()
        process.join()


def fastest_pot(points, epsilon, tol, limit):
    best = (limit, None, tol)
    for method in METHODS:
        outcome = time_pot(points, epsilon, method, tol, best[0] + 0.1)
        if outcome and outcome[1] <= 10 * tol and outcome[0] < best[0]:
            best = (outcome[0], method, outcome[1])
    seconds, method, error = best
    if method and seconds < 2:
        seconds = min(seconds, time_pot(points, epsilon, method, tol, None, repeats=3)[0])
    return seconds, method, error


def compare(n, epsilon, options):
    points = make_points(n, options.dimensions, options.curved)
    peer_seconds, method, peer_error = fastest_pot(points, epsilon, options.tol, options.limit)
    cost = cdist(points.x, points.y, "sqeuclidean")
    error = marginal_error(sinkhorn(cost, epsilon=epsilon, tol=peer_error).plan)
    if not error <= peer_error:
        raise SystemExit(f"unbraid's error is {error:.2g}, above POT's {peer_error:.2g}")
    from_matrix, from_points = (
        np.median(timeit.repeat(lambda c=c: sinkhorn(c, epsilon=epsilon, tol=peer_error), number=1, repeat=3))
        for c in (cost, points)
    )
    over = "" if method else "> "
    peer = f"{method} | {peer_error:.1e}" if method else "none converged | "
    return (
        f"| {n} | {epsilon:g} | {peer} | {over}{peer_seconds:.3f} | {error:.1e} | {from_matrix:.3f} "
        f"| {over}{peer_seconds / from_matrix:.1f} | {from_points:.3f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--points", type=int, nargs="+", default=[500, 2000, 5000])
    parser.add_argument("--epsilon", type=float, nargs="+", default=[1, 0.1, 0.02])
    parser.add_argument("--dimensions", type=int, default=2)
    parser.add_argument("--curved", action="store_true", help="curved pairs in place of normal points")
    parser.add_argument("--tol", type=float, default=1e-8)
    parser.add_argument("--limit", type=float, default=30, help="seconds allowed to each POT method")
    options = parser.parse_args()
    shape = "Curved pairs" if options.curved else "Normal points"
    print(f"{shape}, d = {options.dimensions}, {thread_count(None)} threads, POT {ot.__version__}\n")
    print(
        "| Points | ε | POT method | POT error | POT s | Error | Seconds | Speed-up | From points, no plan |"
    )
    print("|--:|--:|---|--:|--:|--:|--:|--:|--:|")
    for n in options.points:
        for epsilon in options.epsilon:
            print(compare(n, epsilon, options), flush=True)


if __name__ == "__main__":
    main()
