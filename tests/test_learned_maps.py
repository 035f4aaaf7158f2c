"""Dependence blocks, the flow, the coupling and the diagnostics."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

from helpers import correlated, explain
from unbraid import EOTExplainer, FlowExplainer, FlowMap
from unbraid.datasets import curved_pairs, paper_design
from unbraid.maps.flow.field import Field, initial_parameters
from unbraid.maps.flow.solver import integrate, steps_needed

STUDY = curved_pairs(1000, 6, random_state=0)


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
    assert reused(curved_pairs(1000, 6, random_state=1).X).diagnostics.independence == "GOOD"
    with pytest.raises(ValueError, match="other columns"):
        reused(STUDY.X[:, :4])
    with pytest.raises(ValueError, match=r"'x3'.*other units"):
        reused(STUDY.X * [1, 1, 1, 1000, 1, 1])


def test_the_first_saved_format_still_opens(request):
    saved = FlowMap.load(request.path.parent / "fixtures" / "flow-map-v1.npz")
    study = curved_pairs(1000, 2, random_state=5)
    assert FlowExplainer(study.model, map=saved)(study.X).diagnostics.independence == "GOOD"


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


def test_a_block_too_large_for_a_coupling_goes_to_gaussian_ot_and_says_so(rng):
    X = np.exp(correlated(rng, 500, 8))
    result = EOTExplainer(STUDY.model)(X)
    assert "too large for a coupling" in result.summary().replace("\n", " ")
    assert_array_equal(result.phi_X, explain(STUDY.model, X).phi_X)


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
