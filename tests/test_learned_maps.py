"""Dependence blocks, the flow, the coupling and the diagnostics."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, ndimage

from helpers import correlated, explain
from unbraid import EOTExplainer, FlowExplainer, FlowMap
from unbraid._core import core
from unbraid.datasets import curved_pairs, paper_design
from unbraid.maps.flow.field import Field, initial_parameters
from unbraid.maps.flow.solver import integrate, steps_needed
from unbraid.maps.pair_chain import PairChain

STUDY = curved_pairs(1000, 6, random_state=0)


def one_large_block(rng):
    """Six columns. The first is U-shaped in the second, and linear in what the last four share."""
    shared, bent, *noise = rng.standard_normal((7, 1000))
    first = 0.5 * (bent**2 - 1) + 0.5 * shared + 0.4 * noise[0]
    return np.column_stack([first, bent, *(shared + noise[1:])])


def with_one_gap(X, column):
    X = X.copy()
    X[0, column] = np.nan
    return X


@pytest.fixture(scope="module")
def flow_map():
    return FlowExplainer(None).fit_map(STUDY.X)


def test_the_solver_matches_a_linear_field():
    A = torch.tensor([[0.3, -1.0], [0.8, -0.2]], dtype=torch.float64)
    points, tangents = torch.eye(2, dtype=torch.float64)[None], torch.ones(1, 2, 2, dtype=torch.float64)
    end, carried = integrate(
        lambda time, x, v: (2 * time * x @ A, 2 * time * v @ A), points, tangents, 0, 1, 32
    )
    assert_allclose(end[0], linalg.expm(A.numpy()), atol=1e-7)
    assert_allclose(carried[0], np.ones((2, 2)) @ linalg.expm(A.numpy()), atol=1e-7)


def test_the_solver_is_of_fourth_order_and_takes_the_steps_it_needs():
    def growth(time, x, tangents):
        return 3 * x, None

    start = torch.ones(1, 1, 1, dtype=torch.float64)
    errors = [math.exp(3) - integrate(growth, start, None, 0, 1, steps)[0].item() for steps in (32, 64)]
    assert errors[0] / errors[1] == pytest.approx(16, rel=0.05)
    steps = steps_needed(growth, start)
    assert integrate(growth, start, None, 0, 1, steps)[0].item() == pytest.approx(math.exp(3), abs=0.011)


def test_tangents_match_finite_differences_and_the_flow_inverts():
    rng = torch.Generator().manual_seed(0)
    parameters = initial_parameters(2, 3, 16, rng)
    field = Field(
        {
            name: (value + 0.2 * torch.randn(value.shape, generator=rng)).double()
            for name, value in parameters.items()
        }
    )
    points, tangents = torch.randn(2, 2, 3, 5, generator=rng, dtype=torch.float64)
    end, slopes = integrate(field, points, tangents, 0, 1, 16)
    above, below = (integrate(field, points + step * tangents, None, 0, 1, 16)[0] for step in (1e-6, -1e-6))
    assert_allclose(slopes, (above - below) / 2e-6, atol=1e-7)
    assert_allclose(integrate(field, end, None, 1, 0, 16)[0], points, atol=1e-4)


def test_blocks_are_found(flow_map):
    assert flow_map.blocks == ((0, 1), (2, 3), (4, 5))


@pytest.mark.parametrize("kind", [EOTExplainer, FlowExplainer])
def test_curved_pairs_are_disentangled(kind, flow_map):
    options = {"map": flow_map} if kind is FlowExplainer else {}
    result = kind(STUDY.model, cv="prefit", **options)(STUDY.X, STUDY.y)
    assert result.conf_int().reject_null.tolist() == [True, True, False, False, False, False]
    assert result.phi_X.sum() == pytest.approx(1, rel=0.25)
    assert result.diagnostics.max_dcor <= 0.10
    assert (result.diagnostics.independence, result.diagnostics.fidelity) == ("GOOD", "GOOD")


@pytest.mark.parametrize("kind", [EOTExplainer, FlowExplainer])
def test_gaussian_data_gets_the_gaussian_answer(kind):
    study = paper_design(300, random_state=0)
    learned, plain = kind(study.model, cv="prefit")(study.X, study.y), explain(study.model, study.X, study.y)
    assert_array_equal(learned.phi_X, plain.phi_X)
    assert_array_equal(learned.se_X, plain.se_X)


def test_a_flow_forced_on_gaussian_data_stays_near_gaussian_ot(rng):
    X = correlated(rng, 2000, 3) * [1, 5, 0.1]
    for attribution in ("share", "jacobian"):
        forced = FlowExplainer(STUDY.model, blocks="all", attribution=attribution)(X)
        plain = explain(STUDY.model, X)
        assert_allclose(forced.phi_X, plain.phi_X, atol=0.05)
        assert_allclose(forced.weights, plain.weights, atol=0.05)


def test_raw_jacobians_are_not_scaled_to_sum_to_one(flow_map):
    raw = FlowExplainer(STUDY.model, map=flow_map, attribution="jacobian")(STUDY.X)
    assert_array_equal(raw.phi_Z, FlowExplainer(STUDY.model, map=flow_map)(STUDY.X).phi_Z)
    assert raw.weights[:, 0].sum() > 1.1


def test_a_saved_map_gives_the_result_of_training_afresh(flow_map, tmp_path):
    flow_map.save(tmp_path / "map.npz")
    reused = FlowExplainer(STUDY.model, map=FlowMap.load(tmp_path / "map.npz"))
    assert_array_equal(reused(STUDY.X).ueifs_X, FlowExplainer(STUDY.model)(STUDY.X).ueifs_X)
    with pytest.raises(ValueError, match="other columns"):
        reused(STUDY.X[:, :4])
    with pytest.raises(ValueError, match=r"'x3' has missing cells"):
        reused(with_one_gap(STUDY.X, 3))


def test_a_reused_map_takes_its_normal_scores_from_the_rows_behind_the_call(flow_map):
    fresh = curved_pairs(1000, 6, random_state=1).X
    as_trained = FlowExplainer(STUDY.model, map=flow_map, data=STUDY.X)(fresh)
    assert as_trained.diagnostics.independence == "GOOD"
    reused = FlowExplainer(STUDY.model, map=flow_map)
    refitted = reused(fresh)
    assert refitted.diagnostics.max_dcor < explain(STUDY.model, fresh).diagnostics.max_dcor / 3
    assert (np.abs(refitted.phi_X - as_trained.phi_X) <= 2 * as_trained.se_X).all()
    assert_array_equal(reused(fresh * [1, 1000, 1, 1, 1, 1]).phi_X, refitted.phi_X)


def test_a_map_on_linear_marginals_refuses_other_units():
    X = STUDY.X[:300, :2]
    linear = FlowExplainer(None, marginals="linear").fit_map(X)
    with pytest.raises(ValueError, match=r"'x1'.*other units"):
        FlowExplainer(STUDY.model, map=linear)(X * [1, 1000])


def test_the_first_saved_format_still_opens(request):
    saved = FlowMap.load(request.path.parent / "fixtures" / "flow-map-v1.npz")
    study = curved_pairs(1000, 2, random_state=5)
    assert FlowExplainer(study.model, map=saved)(study.X).diagnostics.independence == "GOOD"


def test_the_second_saved_format_still_opens(request):
    saved = FlowMap.load(request.path.parent / "fixtures" / "flow-map-v2.npz")
    assert (saved.marginals, saved.missing, saved.widths) == ("ranks", "scored", (1, 2))
    X = curved_pairs(500, 2, random_state=5).X  # it was fitted on these rows
    X[::10, 1] = np.nan
    result = FlowExplainer(STUDY.model, map=saved)(X)
    assert (explain(STUDY.model, X).diagnostics.independence, result.diagnostics.independence) == (
        "POOR",
        "GOOD",
    )


def test_training_leaves_torchs_global_state_alone():
    state = torch.get_rng_state()
    with torch.no_grad():
        FlowExplainer(None).fit_map(STUDY.X[:200, :2])
    assert torch.equal(torch.get_rng_state(), state)


def test_without_torch_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(ImportError, match="pip install torch"):
        FlowExplainer(STUDY.model)


def test_a_coupling_frees_a_measurement_from_the_factor_that_drives_it(rng):
    site = rng.integers(3, size=1000)
    level = np.array([0, 1.5, -1])[site] + np.array([0.3, 1, 2.5])[site] * rng.standard_normal(1000)
    frame = pd.DataFrame(
        {"site": np.array(list("abc"))[site], "level": level, "noise": rng.standard_normal(1000)}
    )
    coupled = EOTExplainer(lambda rows: rows["level"])(frame)
    assert coupled.diagnostics.max_dcor < explain(lambda rows: rows["level"], frame).diagnostics.max_dcor / 2
    assert coupled.conf_int().reject_null.tolist() == [True, True, False]


def test_a_larger_epsilon_shrinks_the_scores():
    small, large = (
        EOTExplainer(STUDY.model, cv="prefit", epsilon=value)(STUDY.X, STUDY.y) for value in (0.05, 2)
    )
    assert large.phi_X.sum() < 0.7 * small.phi_X.sum()


def test_a_block_too_large_for_its_rows_goes_to_gaussian_ot_and_says_so(rng):
    X = np.hstack([STUDY.X[:300, :2], 0.4 * STUDY.X[:300, 1:2] + rng.standard_normal((300, 60))])
    result = EOTExplainer(STUDY.model)(X)
    assert "too large for a Sinkhorn map" in result.summary().replace("\n", " ")
    assert_array_equal(result.phi_X, explain(STUDY.model, X).phi_X)


def test_tabulated_moves_match_scipys_interpolation(rng):
    pairs, tables = np.array([[2, 0], [0, 1]]), rng.standard_normal((2, 5, 5, 2))
    points = 2 * rng.standard_normal((3, 700))
    expected = points.copy()
    for pair, table in zip(pairs, tables, strict=True):
        places = expected[pair] + 2
        expected[pair] += [
            ndimage.map_coordinates(table[..., k], places, order=1, mode="nearest") for k in (0, 1)
        ]
    assert_allclose(core.move_pairs(points, pairs, tables.reshape(2, -1), 5, 2.0, 2), expected, atol=1e-7)
    with pytest.raises(ValueError, match="two of the coordinates"):
        core.move_pairs(points, pairs + 1, tables.reshape(2, -1), 5, 2.0, 1)


@pytest.mark.parametrize("epsilon", [None, 1e-3])
def test_a_chain_of_pairs_follows_the_weights_and_inverts(rng, epsilon):
    curved, flat = curved_pairs(2000, 2, random_state=0).X, rng.standard_normal((2000, 2))
    points, eligible = np.vstack([curved, flat]).T, np.triu(np.ones((2, 2), bool), 1)
    on_curved, on_flat = (
        PairChain.fit(points, np.repeat(weights, 2000) / 2000, 2000, eligible, epsilon)
        for weights in np.eye(2)
    )
    assert not len(on_flat.pairs)
    fresh = curved_pairs(2000, 2, random_state=1).X.T
    latents = on_curved.carry(fresh, False, 1)
    assert (
        abs(np.corrcoef(latents[0] ** 2, latents[1])[0, 1])
        < 0.3
        < 0.8
        < np.corrcoef(fresh[0] ** 2, fresh[1])[0, 1]
    )
    assert np.std(on_curved.carry(latents, True, 1) - fresh) < 0.05


@pytest.mark.parametrize("kind", [EOTExplainer, FlowExplainer])
def test_a_u_shaped_bystander_is_credited_in_a_large_block(rng, kind):
    block = one_large_block(rng)
    X = np.hstack([block, STUDY.X[:, :2], rng.standard_normal((1000, 1))])
    plain, learned = explain(STUDY.model, X), kind(STUDY.model)(X)
    assert (plain.conf_int().reject_null.iloc[1], learned.conf_int().reject_null.iloc[1]) == (False, True)
    assert learned.diagnostics.max_dcor < plain.diagnostics.max_dcor / 2
    assert_array_equal(learned.phi_X[6:], 0)
    assert learned.phi_X.sum() == pytest.approx(X[:, 0].var(), rel=0.25)


@pytest.mark.parametrize(("kind", "columns"), [(EOTExplainer, 2), (EOTExplainer, 6), (FlowExplainer, 6)])
def test_one_gap_changes_little(rng, kind, columns):
    X = one_large_block(rng)[:, :columns]
    whole, gappy = (kind(STUDY.model)(each) for each in (X, with_one_gap(X, 1)))
    assert_allclose(gappy.phi_X, whole.phi_X, atol=0.05 * whole.phi_X.sum())


@pytest.mark.parametrize(("kind", "columns"), [(EOTExplainer, 3), (EOTExplainer, 6), (FlowExplainer, 6)])
def test_being_missing_is_credited_to_its_column(rng, kind, columns):
    X = one_large_block(rng)[:, :columns]
    X[rng.random(1000) < 0.3, 2] = np.nan
    result = kind(lambda rows: np.isnan(rows[:, 2]).astype(float))(X)
    assert result.phi_X.sum() == pytest.approx(0.3 * 0.7, rel=0.25)
    assert result.phi_X[2] > 0.7 * result.phi_X.sum()


@pytest.mark.parametrize("kind", [EOTExplainer, FlowExplainer])
@pytest.mark.parametrize(("bystanders", "correlation"), [(5, 0.4), (20, 0.15)])
def test_a_binary_driver_keeps_its_credit(rng, kind, bystanders, correlation):
    covariance = correlation + (1 - correlation) * np.eye(1 + bystanders)
    X = rng.standard_normal((1000, 1 + bystanders)) @ linalg.cholesky(covariance)
    X[:, 0], X[:, 2] = X[:, 0] > 0, X[:, 2] + X[:, 1] ** 2
    result = kind(STUDY.model)(X)
    assert result.phi_X.sum() == pytest.approx(0.25, rel=0.1)
    assert result.phi_X[0] > 0.8 * result.phi_X.sum()


def test_a_learned_block_keeps_a_column_that_only_its_leading_component_links(rng):
    X = one_large_block(rng)
    shared = X[:, 2:].sum(axis=1) / X[:, 2:].sum(axis=1).std()
    noise = rng.standard_normal(1000)
    design = np.column_stack([np.ones(1000), X])
    noise -= design @ np.linalg.lstsq(design, noise, rcond=None)[0]
    X = np.column_stack([X, 0.125 * shared + noise / noise.std()])
    assert explain(STUDY.model, X).weights[6, 0] > 0
    assert FlowExplainer(None).fit_map(X).blocks == (tuple(range(7)),)


def test_gaussian_ot_on_curved_pairs_is_poor_and_names_the_pair():
    X = np.column_stack([STUDY.X[:, :2], STUDY.X[:, 2::2]])
    result = explain(STUDY.model, X)
    assert (result.diagnostics.independence, result.diagnostics.worst_pair) == ("POOR", ("x0", "x1"))
    assert result.diagnostics.fidelity != "GOOD"
    assert "FlowExplainer" in result.summary()


@pytest.mark.parametrize(("n", "separate"), [(200, False), (5000, False), (2000, True)])
def test_gaussian_ot_on_gaussian_data_is_good(n, separate):
    study = paper_design(n, random_state=0)
    data = paper_design(1000, random_state=1).X if separate else None
    diagnostics = explain(study.model, study.X, data=data).diagnostics
    assert (diagnostics.independence, diagnostics.fidelity) == ("GOOD", "GOOD")
