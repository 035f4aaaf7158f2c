"""Which columns move together: the test of each link, and the allowance for those that it misses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from helpers import correlated, explain
from unbraid.data.table import read_table
from unbraid.datasets import linear_blocks
from unbraid.maps.backbone import Backbone
from unbraid.maps.links import Terms, find_links
from unbraid.scoring.dataset import Dataset


def terms_of(X, weights=None, clusters=None, degree=1):
    data = Dataset.read(read_table(X), weights, clusters, None, 0).map_data("ranks", 1)
    backbone = Backbone(data, "dense")
    layout = backbone.alone(data.movable)
    return Terms.of(backbone.standardised(layout), layout, data, degree)


def factors(rng, levels):
    shares = 0.8 ** np.arange(levels)
    return pd.DataFrame(rng.choice(levels, (600, 40), p=shares / shares.sum())).astype("category")


INDEPENDENT = {
    "Gaussian": lambda rng: (rng.standard_normal((60, 300)),),
    "rare flags": lambda rng: (rng.random((600, 300)) < 0.01,),
    "sparse counts": lambda rng: (rng.poisson(rng.gamma(0.03, 10, (600, 300))),),
    "rare levels": lambda rng: (factors(rng, 30),),
    "weights": lambda rng: (rng.standard_normal((300, 300)), rng.lognormal(size=300)),
    "clusters": lambda rng: (
        rng.standard_normal((30, 300)).repeat(10, 0) + rng.standard_normal((300, 300)),
        None,
        np.arange(300) // 10,
    ),
}


@pytest.mark.parametrize("degree", [1, 4])
@pytest.mark.parametrize("kind", INDEPENDENT)
def test_the_far_tail_of_a_links_test_holds_its_level(rng, kind, degree):
    """Each test is at the level that a family of 100 gets, 1e-4."""
    terms = terms_of(*INDEPENDENT[kind](rng), degree=degree)
    expected = 1e-4 * len(terms) * (len(terms) - 1) / 2
    assert len(find_links(terms, family=100).first) <= stats.poisson.isf(0.001, expected)


def test_a_whole_factor_has_one_test(rng):
    """No one level's mean stands out."""
    site = rng.integers(50, size=1000)
    X = pd.DataFrame({"site": pd.Categorical(site), "level": site % 2 * 0.6 + rng.standard_normal(1000)})
    links = find_links(terms_of(X))
    anova = stats.f_oneway(
        *(stats.norm.ppf(stats.rankdata(X["level"]) / 1001)[site == at] for at in range(50))
    )
    explained = 49 * anova.statistic / (49 * anova.statistic + 950)
    assert links.strength * stats.chi2.isf(0.01, 49) == pytest.approx([1000 * explained], rel=0.02)


def test_few_clusters_do_not_hide_a_correlation_within_them(rng):
    assert len(find_links(terms_of(correlated(rng, 600, 2, 0.3), clusters=np.arange(600) % 8)).first) == 1


def test_no_latent_moves_a_column_outside_its_block():
    X = linear_blocks(600, 15, rho=0.6, random_state=0).X
    result = explain(lambda rows: rows[:, 0] > 0, X)
    assert_array_equal(result.weights > 0, np.kron(np.eye(3), np.ones((5, 5))))
    assert_array_equal(result.phi_X[5:], 0)


def test_a_block_grows_through_links_too_weak_in_any_pair(rng):
    X = np.column_stack([correlated(rng, 800, 21, 0.12), rng.standard_normal((800, 10))])
    assert len(find_links(terms_of(X)).first) < 210 / 2
    assert_array_equal(explain(lambda rows: rows[:, 0], X).weights[0] > 0, np.arange(31) < 21)


@pytest.mark.parametrize("jumps", [False, True])
def test_upper_limits_allow_for_links_too_weak_to_find(jumps):
    def model(rows):
        return rows[:, 0] > 0 if jumps else rows[:, 0]

    loading = (np.sqrt(1.12) - np.sqrt(0.88)) / 2
    latents = np.array([1 - loading**2, loading**2])
    latents = np.arccos(1 - latents) / (2 * np.pi) if jumps else latents
    truth = latents @ [loading**2, 1 - loading**2]
    results = [explain(model, correlated(np.random.default_rng(seed), 300, 2, 0.12)) for seed in range(100)]
    upper = np.array([result.conf_int().ci_upper["x1"] for result in results if result.weights[0, 1] == 0])
    assert len(upper) > 50
    assert np.mean(upper > truth) > 0.9
    assert np.median(upper) < 4 * truth


def test_cycles_within_clusters_are_not_links(rng):
    """Each column follows the seasons with its own phase in each cluster, so it has no intraclass correlation."""
    clusters, angle = np.arange(1200) // 24, np.arange(1200)[:, None] * np.pi / 12
    false_links = 0
    for _ in range(40):
        cosine, sine = rng.standard_normal((2, 50, 5))[:, clusters]
        X = cosine * np.cos(angle) + sine * np.sin(angle) + 0.3 * rng.standard_normal((1200, 5))
        false_links += explain(lambda X: X[:, 0] > 0, X, clusters=clusters).phi_X[1:].any()
    assert false_links <= 2
