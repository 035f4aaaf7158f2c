"""Containers, column types and gaps."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from helpers import Recorder, clinic, correlated, explain


def weighted_sum(X):
    return X @ np.array([1, 2])


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_keeps_its_names_and_kind(corners, library):
    model = Recorder(lambda rows: rows["x1"] + 2 * rows["x2"])
    frame = library.DataFrame({"x1": corners[:, 0], "x2": corners[:, 1]})
    result = explain(model, frame, weighted_sum(corners))
    assert_allclose(result.phi_X, [1, 4])
    assert list(result.feature_names) == ["x1", "x2"]
    assert {type(rows) for rows in model.inputs} == {library.DataFrame}


@pytest.mark.parametrize("scale", [[1000, 1], [1e-6, 1e-6]])
@pytest.mark.parametrize("method", ["cpi", "scpi"])
def test_units_do_not_matter(corners, scale, method):
    result = explain(lambda X: weighted_sum(X / scale), corners * scale, weighted_sum(corners), method=method)
    assert_allclose(result.phi_X, [1, 4])


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_matrix,
        np.asfortranarray,
        np.float32,
        np.int8,
    ],
)
def test_arrays_lists_and_sparse_matrices(corners, convert):
    X, model = convert(corners), Recorder(weighted_sum)
    assert_allclose(explain(model, X).phi_X, [1, 4])
    if not isinstance(X, list):
        assert {(type(rows), rows.dtype) for rows in model.inputs} == {(type(X), X.dtype)}


def test_text_goes_through_a_strict_encoder(corners):
    frame = pd.DataFrame({"x1": np.where(corners[:, 0] > 0, "hi", "lo"), "x2": corners[:, 1]})
    encode = make_column_transformer((OneHotEncoder(handle_unknown="error"), ["x1"]), remainder="passthrough")
    model = make_pipeline(encode, LinearRegression()).fit(frame, weighted_sum(corners))
    for evaluator in ("auto", "predict"):
        assert_allclose(explain(model, frame, evaluator=evaluator).phi_X, [1, 4])


def test_an_object_array_with_text(corners):
    X = np.array([["hi" if a > 0 else "lo", b] for a, b in corners], dtype=object)
    assert_allclose(explain(lambda rows: 2.0 * (rows[:, 0] == "hi") + 2 * rows[:, 1], X).phi_X, [1, 4])


def test_a_flag_correlated_with_a_measurement_stays_a_flag(rng):
    X = correlated(rng, 300, 2)
    X[:, 0] = X[:, 0] > 0
    model = Recorder(weighted_sum)
    explain(model, X)
    assert set(np.concatenate(model.inputs)[:, 0]) == {0, 1}


@pytest.mark.parametrize("constant", [7.0, np.nan])
def test_a_constant_column_scores_zero(corners, constant):
    result = explain(lambda X: weighted_sum(X[:, :2]), np.column_stack([corners, np.full(200, constant)]))
    assert_allclose(result.phi_X, [1, 4, 0])
    assert result.conf_int().notna().all(axis=None)
    assert not result.conf_int().reject_null.iloc[2]
    assert "nan" not in result.summary()


def test_a_table_of_constants_scores_zero():
    assert_array_equal(explain(weighted_sum, np.ones((20, 2))).conf_int().pvalue, 1)


@pytest.mark.parametrize("levels", ["abc", "cab", "zyx"])
def test_a_factor_gets_the_variance_that_it_explains(rng, levels):
    frame = pd.DataFrame({"factor": np.resize(list(levels), 3000), "noise": rng.standard_normal(3000)})
    effects = dict(zip(levels, [-1, 0, 1], strict=True))
    assert_allclose(explain(lambda rows: rows["factor"].map(effects), frame).phi_X, [2 / 3, 0], atol=3e-4)


def test_kept_gaps_stay_gaps_and_spoil_nothing(rng):
    X = np.column_stack([correlated(rng, 3000, 2, 0.8), rng.standard_normal(3000)])
    whole = explain(lambda rows: rows[:, 1], X)
    X[::3, 0] = np.nan
    model = Recorder(lambda rows: rows[:, 1])
    result = explain(model, X, missing="kept")
    assert_allclose(result.phi_X, whole.phi_X, atol=0.013)
    assert result.conf_int().reject_null.tolist() == [True, True, False]
    assert not np.isnan(np.concatenate(model.inputs)[:, 1:]).any()
    assert_array_equal(explain(lambda rows: np.isnan(rows[:, 0]), X, missing="kept").phi_X, 0)


def test_a_column_under_a_logarithm_is_kept_in_range(rng):
    X = np.exp(correlated(rng, 300, 2, 0.8))
    result = explain(lambda rows: np.log(rows[:, 0]), X)
    assert result.phi_X.sum() == pytest.approx(np.log(X[:, 0]).var(), rel=0.02)
    with pytest.raises(ValueError, match="counterfactual rows; with marginals='ranks'"):
        explain(lambda rows: np.log(rows[:, 0]), X, marginals="linear")
    stated = explain(lambda rows: np.log(rows[:, 0]), X, marginals="linear", column_types={"x0": "bounded"})
    assert stated.phi_X[0] > 0.5


def every_dtype(rng, n=120):
    def gappy(values, dtype):
        return pd.Series(values, dtype=dtype).mask(rng.random(n) < 0.1)

    frame = pd.DataFrame(
        {
            "float": gappy(rng.standard_normal(n), "float64"),
            "nullable float": gappy(rng.standard_normal(n), "Float32"),
            "nullable integer": gappy(rng.integers(-500, 500, n), "Int64"),
            "bytes": rng.integers(0, 256, n).astype(np.uint8),
            "arrow": gappy(rng.integers(0, 4, n), "int32[pyarrow]"),
            "flag": rng.random(n) < 0.5,
            "nullable flag": gappy(rng.random(n) < 0.5, "boolean"),
            "text": gappy(rng.choice(list("xyz"), n), "string"),
            "category": gappy(rng.choice(list("xyz"), n), pd.CategoricalDtype(list("zyxw"))),
            "ordered": gappy(
                rng.choice(["low", "mid", "high"], n), pd.CategoricalDtype(["low", "mid", "high"], True)
            ),
        }
    )
    return frame.set_axis(rng.permutation(n) // 2)


def test_every_pandas_dtype_reaches_the_model(rng):
    frame = (
        every_dtype(rng).assign(objects=lambda rows: rows["text"].astype(object)).rename(columns={"bytes": 7})
    )
    model = Recorder(lambda rows: rows["ordered"].cat.codes + rows[7] / 100)
    result = explain(model, frame)
    assert all(rows.dtypes.equals(frame.dtypes) for rows in model.inputs)
    assert any(rows.equals(frame.reset_index(drop=True)) for rows in model.inputs)
    assert set(result.conf_int(multitest_method="holm").query("reject_null").index) == {"ordered", "7"}


def test_polars_gives_the_same_scores_as_pandas(rng):
    frame = every_dtype(rng)
    polar = pl.from_pandas(frame).with_columns(pl.col("ordered").cast(pl.Enum(["low", "mid", "high"])))
    model = Recorder(lambda rows: (rows["text"] == "x").fill_null(False) + rows["bytes"] / 100)
    result = explain(model, polar, column_types={"category": "fixed"})
    assert all(rows.schema == polar.schema for rows in model.inputs)
    assert any(rows.equals(polar) for rows in model.inputs)
    expected = explain(
        lambda rows: (rows["text"] == "x").fillna(False).astype(float) + rows["bytes"] / 100,
        frame,
        column_types={"category": "fixed"},
    )
    assert_allclose(result.phi_X, expected.phi_X)


def test_data_may_have_levels_and_column_order_of_its_own(rng):
    order = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    data = pd.DataFrame(
        {
            "grade": pd.Series(rng.choice(order.categories, 900), dtype=order),
            "site": rng.choice(list("abc"), 900),
        }
    )
    X = data[(data["grade"] != "low") & (data["site"] != "a")][["site", "grade"]]
    model = Recorder(lambda rows: rows["grade"].cat.codes)
    explain(model, X, data=data)
    assert any(rows.equals(X.reset_index(drop=True)) for rows in model.inputs)
    assert pd.concat(model.inputs).nunique().tolist() == [3, 3]


def test_stated_types_override_inference(rng):
    X = np.column_stack([rng.integers(0, 3, 300), rng.standard_normal(300)])
    X[:, 1] += X[:, 0]
    model = Recorder(weighted_sum)
    explain(model, X, column_types={0: "continuous"}, marginals="linear")
    assert len(set(np.concatenate(model.inputs)[:, 0])) > 100


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (pd.date_range("2020-01-01", periods=300), "dates"),
        ([f"patient {number}" for number in range(300)], "identifier"),
        ([[number] for number in range(300)], "values of type"),
    ],
)
def test_dates_and_identifiers_are_refused_by_name_or_passed_through(rng, values, cause):
    frame = clinic(rng)[0].assign(odd=values)
    model = Recorder(lambda rows: rows["pulse"])
    with pytest.raises(ValueError, match=f"'odd'.*{cause}"):
        explain(model, frame)
    assert "odd" not in explain(model, frame, column_types={"odd": "fixed"}).feature_names
    assert any(rows.equals(frame) for rows in model.inputs)


def test_read_only_and_memory_mapped_input(rng, tmp_path):
    X = correlated(rng, 100, 2).astype(np.float32)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(explain(weighted_sum, mapped).phi_X, explain(weighted_sum, X).phi_X)


def test_a_model_that_overwrites_its_input_harms_nothing(rng):
    def careless(rows):
        rows *= [1, 2]
        return rows.sum(axis=1)

    X = correlated(rng, 100, 2)
    assert_allclose(explain(careless, X).phi_X, explain(weighted_sum, X).phi_X)
