"""What every explainer promises, whatever its map."""

import copy
import dataclasses
import inspect
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression

import unbraid
from helpers import Recorder, assert_native
from unbraid.datasets import curved_pairs

STUDY = curved_pairs(400, 4, random_state=0)
FRAME = pd.DataFrame(STUDY.X, columns=list("abcd"))
MAPS = ["OTExplainer", "EOTExplainer", "FlowExplainer"]


@pytest.fixture(scope="module")
def flow_map():
    return unbraid.FlowExplainer(None).fit_map(FRAME)


@pytest.fixture(params=[*MAPS, "ConditionalExplainer", "PermutationExplainer"])
def explainer(request):
    """The class, with a flow trained once for all the tests."""
    kind = getattr(unbraid, request.param)
    extra = {"map": request.getfixturevalue("flow_map")} if request.param == "FlowExplainer" else {}
    return lambda *arguments, **options: kind(*arguments, **extra, **options)


def first_column(frame):
    return frame["a"]


def test_the_result_is_consistent(explainer):
    result = explainer(first_column, cv="prefit")(FRAME, STUDY.y)
    assert list(result.feature_names) == list("abcd")
    assert result.ueifs_X.shape == result.ueifs_Z.shape == (400, 4)
    assert_allclose(result.ueifs_X.mean(axis=0), result.phi_X, atol=1e-14)
    assert_allclose(result.ueifs_X.sum(axis=1), result.ueifs_Z.sum(axis=1), atol=1e-9)
    assert_allclose(result.weights.sum(axis=0), 1)
    table = result.conf_int()
    assert table.reject_null["a"]
    assert not table.reject_null[["c", "d"]].any()
    assert "evaluator: predict" in result.summary()


def test_threads_and_batches_change_nothing(explainer):
    X = FRAME.copy()
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    runs = [
        explainer(first_column, cv="prefit", n_jobs=n_jobs, batch_size=batch_size)(X, STUDY.y)
        for n_jobs, batch_size in [(1, None), (2, None), (2, 20)]
    ]
    for run in runs[1:]:
        assert_array_equal(run.ueifs_X, runs[0].ueifs_X)
        assert_array_equal(run.se_X, runs[0].se_X)
    assert X.equals(FRAME)
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_the_seed_changes_the_draws(explainer):
    first, second = (explainer(first_column, random_state=seed)(FRAME).phi_X for seed in (0, 1))
    assert first[0] != second[0]


@pytest.mark.parametrize("name", [*MAPS, "ConditionalExplainer", "PermutationExplainer"])
def test_units_change_nothing(name):
    explainer = getattr(unbraid, name)
    plain = explainer(first_column)(FRAME)
    rescaled = explainer(lambda frame: frame["a"] / 1024)(FRAME * 1024)
    assert_allclose(rescaled.phi_X, plain.phi_X, rtol=0.02, atol=1e-12)


def test_native_evaluators_agree_with_predict(explainer):
    forest = RandomForestRegressor(5, max_depth=6, random_state=0).fit(FRAME, STUDY.y)
    assert_native("trees", forest, FRAME, STUDY.y, explainer=explainer)
    assert_native("linear", LinearRegression().fit(FRAME, STUDY.y), FRAME, STUDY.y, explainer=explainer)


@pytest.mark.parametrize("sampling", ["normal", "permutation", "condperm"])
def test_every_sampling_method_and_scpi_find_the_driver(explainer, sampling):
    result = explainer(first_column, cv="prefit", sampling_method=sampling, method="scpi", nsamples=12)(
        FRAME, STUDY.y
    )
    assert 0.6 < result.phi_X[:2].sum() < 1.4


def test_cross_fitting_with_classes_weights_and_clusters(explainer):
    labels = np.array(["low", "middle", "high"])[np.digitize(STUDY.X[:, 0], [-0.5, 0.5])]
    run = explainer(RandomForestClassifier(10, min_samples_leaf=5), cv=2)
    result = run(FRAME, labels, sample_weight=1 + np.arange(400) % 3, clusters=np.arange(400) // 2)
    assert result.conf_int().ranking["a"] == 1
    assert result.evaluator == "trees"


@pytest.mark.parametrize("name", [*MAPS, "ConditionalExplainer", "PermutationExplainer"])
@pytest.mark.parametrize("missing", ["scored", "kept"])
def test_the_model_sees_only_observed_values(rng, name, missing):
    site = rng.integers(3, size=400)
    level = site + (0.2 + site) * rng.standard_normal(400)
    frame = pd.DataFrame(
        {"site": np.array(["a", "b", "c"])[site], "level": level, "count": rng.poisson(2, 400), "same": 1.0}
    )
    frame.loc[::10, "level"] = np.nan
    model = Recorder(lambda rows: rows["level"].fillna(0) + (rows["site"] == "b"))
    frame["row"] = np.arange(400)
    result = getattr(unbraid, name)(model, column_types={"row": "fixed"}, missing=missing)(frame)
    seen = pd.concat(model.inputs)
    assert seen.dtypes.equals(frame.dtypes)
    assert set(seen["site"]) == {"a", "b", "c"}
    assert set(seen["count"]) <= set(frame["count"])
    assert set(seen["level"].dropna()) <= set(frame["level"])
    assert (seen["level"].isna() == (seen["row"] % 10 == 0)).all() == (missing == "kept")
    assert result.conf_int().reject_null.tolist() == [True, True, False, False]


def test_neither_explainer_nor_result_can_be_changed(explainer):
    run = explainer(first_column)
    before, result = copy.copy(vars(run)), run(FRAME)
    assert all(value is before[name] for name, value in vars(run).items())
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.evaluator = "trees"
    for array in (result.phi_X, result.se_Z, result.ueifs_X):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_a_result_holds_no_model(explainer):
    result = explainer(lambda frame: frame["a"])(FRAME)  # a lambda cannot be pickled
    assert pickle.loads(pickle.dumps(result)).summary() == result.summary()


def test_a_result_knows_its_weights_and_clusters_and_holds_no_table():
    X, weights = np.random.default_rng(0).standard_normal((90_000, 12)), 1 + np.arange(90_000) % 2
    run = unbraid.OTExplainer(lambda X: X[:, 0], adjust=list(range(2, 12)))
    result = run(X, sample_weight=weights, clusters=np.arange(90_000) // 4)
    assert_allclose(result.sample_weight, weights / 135_000)
    assert_allclose(result.sample_weight @ result.ueifs_X, result.phi_X)
    assert_array_equal(result.clusters, np.arange(90_000) // 4)
    assert len(pickle.dumps(result)) < X.nbytes * 0.7


@pytest.mark.parametrize(
    "name", ["Explainer", *MAPS, "ConditionalExplainer", "PermutationExplainer", "LOCOExplainer"]
)
def test_help_documents_every_option(name):
    kind = getattr(unbraid, name)
    options = [field.name for field in dataclasses.fields(kind) if field.name not in kind.unused_options]
    assert re.findall(r"^(\w+) : ", inspect.getdoc(kind), re.MULTILINE) == options


def test_importing_and_explaining_load_no_heavy_library():
    script = (
        "import sys, numpy, unbraid\n"
        "unbraid.OTExplainer(lambda X: X[:, 0])(numpy.eye(20)[:, :2]).summary()\n"
        "print([name for name in ('torch', 'matplotlib', 'rpy2') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
