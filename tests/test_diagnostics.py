"""The labels on a map, the features that they name, and their advice."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import unbraid
from unbraid import EOTExplainer, OTExplainer
from unbraid.datasets import curved_pairs
from unbraid.maps.dependence import discrepancy, squared_dcor
from unbraid.r.wording import in_r_terms


def first_column(rows):
    return np.nan_to_num(np.asarray(rows)[:, 0].astype(float))


def diagnose(X, model=first_column, adjust=(), **design):
    return OTExplainer(model, nsamples=4, adjust=adjust)(X, **design).diagnostics


def labels(diagnostics):
    return diagnostics.independence, diagnostics.fidelity


def equicorrelated(rng, rows, width, rho):
    return np.sqrt(rho) * rng.standard_normal((rows, 1)) + np.sqrt(1 - rho) * rng.standard_normal(
        (rows, width)
    )


def by_site(rng, means, spreads):
    site = rng.integers(3, size=1000)
    level = np.array(means)[site] + np.array(spreads)[site] * rng.standard_normal(1000)
    return pd.DataFrame({"level": level, "site": np.array(list("abc"))[site]})


def ring(rng):
    angle = rng.uniform(0, 2 * np.pi, 1000)
    return np.column_stack([np.cos(angle), np.sin(angle)]) + 0.1 * rng.standard_normal((1000, 2))


def funnel(rng):
    neck, noise = rng.standard_normal((2, 1000))
    return np.column_stack([neck, np.exp(neck) * noise])


def with_gaps(rng):
    normals = equicorrelated(rng, 2000, 4, 0.7)
    return np.where(normals[:, 2:] > 0.5, np.nan, normals[:, :2])


def factors(rng):
    normals = equicorrelated(rng, 2000, 3, 0.7)
    levels = np.array(list("bdac"))[np.digitize(normals[:, 1:], [-1, 0, 1])]
    return pd.DataFrame({"x": normals[:, 0], "one": levels[:, 0], "other": levels[:, 1]})


ONLY_TIES = {
    "flags": lambda rng: 1.0 * (equicorrelated(rng, 2000, 6, 0.7) > 0.5),
    "zero-inflated": lambda rng: np.maximum(equicorrelated(rng, 2000, 6, 0.8) - 0.3, 0),
    "factors": factors,
    "gaps": with_gaps,
    "a factor that sets a mean": lambda rng: by_site(rng, [0, 1.5, -1], [1, 1, 1]),
}
AVOIDABLE = {
    "curve": lambda rng: curved_pairs(d=2, random_state=rng).X,
    "curve between tied columns": lambda rng: np.round(curved_pairs(d=2, random_state=rng).X),
    "ring": ring,
    "funnel": funnel,
    "a factor that sets a spread": lambda rng: by_site(rng, [0, 1.5, -1], [0.3, 1, 2.5]),
}


@pytest.mark.parametrize("table", ONLY_TIES.values(), ids=ONLY_TIES)
def test_what_only_ties_leave_is_good_and_gets_no_advice(table, rng):
    found = diagnose(table(rng))
    assert found.max_dcor > 0.1
    assert labels(found) == ("GOOD", "GOOD")
    assert "Try" not in found.describe()


def test_ties_are_allowed_for_after_adjustment(rng):
    normals = equicorrelated(rng, 2000, 5, 0.7)
    found = diagnose(np.column_stack([normals[:, :4] > 0, normals[:, 4]]), adjust=[4])
    assert found.max_dcor > 0.25
    assert labels(found) == ("GOOD", "GOOD")


@pytest.mark.parametrize("table", AVOIDABLE.values(), ids=AVOIDABLE)
def test_avoidable_dependence_fails(table, rng):
    found = diagnose(table(rng))
    assert 0.2 < found.excess_dcor < found.max_dcor
    assert found.independence != "GOOD"
    assert found.in_doubt == found.pair_features


def test_weights_undo_the_dependence_that_sampling_made(rng):
    X = rng.standard_normal((5000, 4))
    chance = np.where(X[:, 0] * X[:, 1] > 0, 0.6, 0.06)
    drawn = rng.random(len(X)) < chance
    assert diagnose(X[drawn]).independence != "GOOD"
    assert labels(diagnose(X[drawn], sample_weight=1 / chance[drawn])) == ("GOOD", "GOOD")


def test_copies_within_clusters_are_not_dependence(rng):
    X, clusters = np.repeat(rng.standard_normal((40, 6)), 25, axis=0), np.repeat(np.arange(40), 25)
    assert labels(diagnose(X, clusters=clusters)) == ("GOOD", "GOOD")


def test_clusters_of_independent_rows_hide_nothing():
    assert diagnose(curved_pairs(d=2, random_state=0).X, clusters=np.arange(1000) % 20).independence == "POOR"


def test_copied_rows_give_the_statistics_of_the_originals(rng):
    X, made = curved_pairs(200, 4, random_state=rng).X, rng.standard_normal((200, 4))
    single, copied = np.arange(200), np.repeat(np.arange(200), 5)
    assert_allclose(squared_dcor(X[copied], copied, 1), squared_dcor(X, single, 1), atol=0.003)
    expected = discrepancy(X, made, single)
    assert_allclose(discrepancy(X[copied], made[copied], copied), expected, rtol=0.02)


@pytest.mark.parametrize(
    "table",
    [lambda rng: rng.standard_normal((60, 200)), lambda rng: 1.0 * (rng.random((300, 30)) < 0.03)],
    ids=["wide", "rare flags"],
)
def test_chance_seldom_alarms(table, rng):
    found = [diagnose(table(rng), lambda rows: rows[:, :10].sum(axis=1)) for _ in range(20)]
    assert np.median([each.max_dcor for each in found]) > 0.2
    assert sum(labels(each) != ("GOOD", "GOOD") for each in found) <= 2


def test_only_dependence_with_importance_at_stake_alarms(rng):
    X = curved_pairs(d=4, random_state=0).X
    found = diagnose(X)
    assert (found.independence, found.in_doubt, found.under_credited) == ("POOR", ("x0", "x1"), ("x1",))
    unused = diagnose(np.column_stack([rng.standard_normal(len(X)), X]))
    assert unused.max_dcor > 0.25
    assert (*labels(unused), unused.in_doubt) == ("GOOD", "GOOD", ())


def test_a_wide_table_is_searched_for_what_depends_on_the_driver(rng):
    X = rng.standard_normal((400, 500))
    X[:, 377] = X[:, 0] ** 2 + 0.6 * X[:, 377]
    result = OTExplainer(first_column, nsamples=2)(X)
    assert len(pickle.dumps(result.map_check)) < 2 * X.nbytes
    assert result.diagnostics.under_credited == ("x377",)


def test_advice_names_only_stronger_maps_that_can_run():
    X = curved_pairs(d=2, random_state=0).X
    assert diagnose(X).remedies == ("FlowExplainer", "EOTExplainer")
    few = diagnose(X, clusters=np.arange(len(X)) % 20)
    assert (few.independence, few.remedies) == ("POOR", ())
    assert "Try" not in few.describe()


def test_the_map_in_use_is_not_advised():
    X = curved_pairs(d=2, random_state=0).X
    data = np.random.default_rng(0).standard_normal((1000, 2))  # shows the map no curve
    assert EOTExplainer(first_column, data=data)(X).diagnostics.remedies == ("FlowExplainer",)
    assert unbraid.FlowExplainer(first_column, data=data)(X).diagnostics.remedies == ()


def test_no_map_is_advised_for_a_correlation_between_blocks(rng):
    found = OTExplainer(first_column, data=rng.standard_normal((500, 2)))(
        equicorrelated(rng, 500, 2, 0.7)
    ).diagnostics
    assert (found.independence, found.remedies) == ("POOR", ())


def test_the_advice_says_when_torch_is_absent(monkeypatch):
    found = diagnose(curved_pairs(d=2, random_state=0).X)
    assert "torch" not in found.describe()
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert "FlowExplainer (which needs torch) or EOTExplainer." in found.describe()


def test_every_interface_gives_the_same_warning(tmp_path):
    result = OTExplainer(first_column)(curved_pairs(300, 2, random_state=0).X)
    result.save(tmp_path / "result.npz")
    result.to_html(tmp_path / "page.html")
    page, summary = (tmp_path / "page.html").read_text(encoding="utf-8"), " ".join(result.summary().split())
    in_r = in_r_terms(result.diagnostics.describe())
    for text in (
        summary,
        page,
        result._repr_html_(),
        in_r,
        unbraid.load(tmp_path / "result.npz").diagnostics.describe(),
    ):
        assert "scores little and may be under-credited" in text
    assert 'Try dfi(map = "flow")' in in_r
    assert "does not mean independence" in summary
    assert "does not mean independence" in page
    assert "does not mean independence" not in EOTExplainer.meaning
