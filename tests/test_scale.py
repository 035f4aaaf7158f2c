"""Wide tables, long tables, limits, and a cluster."""

import time
import tracemalloc

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

from helpers import assert_native, correlated, explain
from unbraid import EOTExplainer, OTExplainer
from unbraid.datasets import curved_pairs, linear_blocks


def linear_model(beta):
    model = LinearRegression()
    model.coef_, model.intercept_ = beta, 0.0
    return model


def test_the_block_map_agrees_with_the_dense_one_where_both_apply():
    study = linear_blocks(3000, 30, random_state=0)
    dense, blocks = (explain(study.model, study.X, study.y, structure=each) for each in ("dense", "blocks"))
    assert_allclose(blocks.phi_X, dense.phi_X, atol=0.02)
    assert_allclose(blocks.se_X[:5], dense.se_X[:5], rtol=0.15)
    assert_array_equal(blocks.phi_X[5:], 0)


@pytest.mark.parametrize("loading", [0, 0.7])
def test_a_wide_table_keeps_the_scale_and_the_nulls(rng, loading):
    study = linear_blocks(300, 1000, rho=0.6, block_size=10, random_state=rng)
    X = study.X + loading * rng.standard_normal((300, 1)) * (np.arange(1000) < 500)
    model = linear_model(np.pad([1, 0.5], (0, 998)))
    result = explain(model, X)
    assert result.phi_X.sum() == pytest.approx(model.predict(X).var(), rel=0.1)
    assert result.phi_Z.sum() == pytest.approx(result.phi_X.sum())
    assert result.conf_int().reject_null[:10].all()
    assert result.conf_int().reject_null[500:].mean() < 0.05
    assert result.sparse_weights.nnz < 20_000


def test_native_evaluators_on_blocks_and_factors_with_gaps(rng):
    X = linear_blocks(60, 120, random_state=rng).X + 1.5 * rng.standard_normal((60, 1))
    X[:, ::7] = X[:, ::7] > 0
    y = X[:, :10].sum(axis=1)
    assert "1 shared factor" in assert_native("linear", LinearRegression().fit(X, y), X, y).notes[0]
    X[rng.random(X.shape) < 0.02] = np.nan
    assert_native("trees", RandomForestRegressor(5, random_state=0).fit(X, y), X, y)


def test_a_coupling_works_on_top_of_the_wide_map(rng):
    X = np.column_stack([curved_pairs(400, 2, random_state=rng).X, rng.standard_normal((400, 500))])
    table = EOTExplainer(linear_model(np.eye(502)[0]))(X).conf_int(multitest_method="holm")
    assert list(table.index[table.reject_null]) == ["x0", "x1"]


def test_memory_beyond_the_row_scores_does_not_grow_with_the_rows(rng, monkeypatch):
    monkeypatch.setattr("unbraid.scoring.dataset.map_row_limit", lambda columns: 2000)
    monkeypatch.setattr("unbraid.data.table._BLOCK_CELLS", 1 << 16)
    monkeypatch.setattr("unbraid.inference.covariance._CHUNK_SIZE", 1 << 16)
    X, peaks = rng.standard_normal((60_000, 40), dtype=np.float32), []
    for rows in (20_000, 60_000):
        tracemalloc.start()
        explain(linear_model(np.ones(40)), X[:rows])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 2.5 * 40_000 * 40 * 8  # the two matrices of row scores, and no copy of X


def test_a_job_that_cannot_fit_is_refused_at_once():
    X = np.broadcast_to(np.zeros(1), (10**9, 1000))
    with pytest.raises(MemoryError, match=r"GB.*fewer rows"):
        explain(lambda rows: rows[:, 0], X)
    with pytest.raises(ValueError, match="structure='auto'"):
        explain(lambda rows: rows[:, 0], np.random.default_rng(0).random((20, 5000)), structure="dense")


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as connected:
        yield connected


def test_a_cluster_gives_the_serial_result(client):
    study = linear_blocks(200, 5, random_state=0)
    explainer = OTExplainer(RandomForestRegressor(5))
    with joblib.parallel_config(backend="dask"):
        distributed = explainer(study.X, study.y)
    assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 4
    assert distributed.evaluator == "trees"
    assert_array_equal(distributed.conf_int(), explainer(study.X, study.y).conf_int())


def test_a_lost_worker_changes_nothing(client, tmp_path):
    study, marker = linear_blocks(30_000, 5, random_state=0), tmp_path / "lost"

    def dies_once(X):
        import os

        if len(X) > 1000 and not marker.exists():
            marker.touch()
            os._exit(1)
        time.sleep(0.01)
        return X[:, 0]

    with joblib.parallel_config(backend="dask"):
        distributed = explain(dies_once, study.X, study.y)
    assert marker.exists()
    assert_array_equal(distributed.conf_int(), explain(dies_once, study.X, study.y).conf_int())


def test_large_matrices_take_other_routes_to_the_same_answer(rng, monkeypatch):
    X = correlated(rng, 400, 150)[:, [*range(150), 0]]  # a copy makes them singular
    small = explain(lambda rows: rows[:, :5].sum(axis=1), X, structure="dense")
    monkeypatch.setattr("unbraid._utils.roots._LARGE", 100)
    large = explain(lambda rows: rows[:, :5].sum(axis=1), X, structure="dense")
    np.testing.assert_allclose(large.phi_X, small.phi_X, rtol=1e-6)
    np.testing.assert_allclose(large.cov(), small.cov(), rtol=0, atol=1e-6 * small.se_X.max() ** 2)
