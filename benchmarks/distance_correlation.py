"""Time all-pairs distance correlation against every fast route in the dcor package, and check they agree.

Run: python benchmarks/distance_correlation.py [--rows 1000] [--columns 50]
"""

import argparse
import timeit
from functools import partial

import dcor
import numpy as np

from unbraid._core import core, thread_count


def from_covariances(covariances, d):
    """Correlations from the upper triangle of covariances, so that no variance is computed twice."""
    matrix = np.zeros((d, d))
    matrix[np.triu_indices(d)] = matrix.T[np.triu_indices(d)] = covariances
    deviations = np.sqrt(np.diag(matrix))
    return matrix / np.outer(deviations, deviations)


def pair_by_pair(columns, method):
    series = np.ascontiguousarray(columns.T)
    pairs = zip(*np.triu_indices(len(series)), strict=True)
    covariances = [dcor.u_distance_covariance_sqr(series[j], series[k], method=method) for j, k in pairs]
    return from_covariances(covariances, len(series))


def rowwise(columns, mode):
    first, second = (columns.T[index] for index in np.triu_indices(columns.shape[1]))
    covariances = dcor.rowwise(dcor.u_distance_covariance_sqr, first, second, compile_mode=mode)
    return from_covariances(covariances, columns.shape[1])


def centred_products(columns):
    centred = np.empty((columns.shape[1], len(columns) ** 2))
    for row, column in zip(centred, columns.T, strict=True):
        row[:] = dcor.u_centered(dcor.distances.pairwise_distances(column[:, None])).ravel()
    return from_covariances((centred @ centred.T)[np.triu_indices(len(centred))], len(centred))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--columns", type=int, default=50)
    options = parser.parse_args()
    columns = np.random.default_rng(0).normal(size=(options.rows, options.columns))
    columns[:, 1:] += columns[:, :-1] ** 2
    columns[:, 0] = columns[:, 0].round()  # Ties.

    threads = thread_count(None)
    ours = core.distance_correlations(columns, threads)
    direct = [dcor.u_distance_correlation_sqr(columns[:, 0], column) for column in columns.T]
    np.testing.assert_allclose(ours[0], direct, rtol=0, atol=1e-10)

    routes = {
        f"unbraid, {threads} threads": partial(core.distance_correlations, threads=threads),
        "unbraid, one thread": partial(core.distance_correlations, threads=1),
        "dcor, rowwise, parallel": partial(rowwise, mode=dcor.CompileMode.COMPILE_PARALLEL),
        "dcor, rowwise, one thread": partial(rowwise, mode=dcor.CompileMode.COMPILE_CPU),
        "dcor, pair by pair, AVL": partial(pair_by_pair, method="avl"),
        "dcor, pair by pair, mergesort": partial(pair_by_pair, method="mergesort"),
        "dcor, U-centred matrices and one product": centred_products,
    }
    print(f"n = {options.rows}, d = {options.columns}, dcor {dcor.__version__}; best of 3, warm\n")
    print("| Route | Seconds | Times unbraid's | Largest difference |\n|---|--:|--:|--:|")
    reference = None
    for name, route in routes.items():
        difference = np.abs(route(columns) - ours).max()
        seconds = min(timeit.repeat(partial(route, columns), number=1, repeat=3))
        reference = reference or seconds
        print(f"| {name} | {seconds:.4f} | {seconds / reference:.1f} | {difference:.0e} |", flush=True)
        if not difference < 1e-10:
            raise SystemExit(f"{name} disagrees with unbraid")


if __name__ == "__main__":
    main()
