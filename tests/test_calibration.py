"""A short run of the calibration study. Its bounds allow for the simulation error of so few runs."""

import numpy as np
import pytest

from calibration import judged, known_run, least_squares_run
from scenarios import SCENARIOS
from unbraid import OTExplainer
from unbraid.datasets import linear_blocks


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("non-linear", "log-normal"),
        ("linear", "zero-inflated"),
        ("binary", "Gaussian"),
        ("clustered", "Gaussian"),
    ],
)
def test_known_models(name, shape):
    truth = SCENARIOS[name].truth(shape, 100_000)
    coverage, type_one, power = np.mean([known_run(seed, name, shape, truth) for seed in range(60)], axis=0)
    assert 0.89 <= coverage < 0.995
    assert type_one <= 0.05
    assert power > 0.9


def test_cross_fitted_least_squares_covers_the_population_value():
    coverage, type_one, _ = np.mean([least_squares_run(seed) for seed in range(40)], axis=0)
    assert 0.89 <= coverage < 0.995
    assert type_one <= 0.05


def test_null_columns_that_are_mostly_missing_stay_null():
    rejected = []
    for seed in range(30):
        study = linear_blocks(300, 6, block_size=2, random_state=seed)
        study.X[:, 2:][np.random.default_rng(seed).random((300, 4)) < 0.85] = np.nan
        result = OTExplainer(lambda X: X[:, 0], cv="prefit", random_state=seed)(study.X, study.y)
        rejected.append(result.conf_int().reject_null[2:])
    assert np.mean(rejected) <= 0.05


def test_standard_errors_match_the_spread_when_the_map_has_rows_of_its_own():
    results, covered = [], []
    for seed in range(100):
        study, background = (
            linear_blocks(n, 5, random_state=2 * seed + at) for at, n in enumerate((600, 150))
        )
        results.append(
            OTExplainer(study.model, background.X, cv="prefit", random_state=seed)(study.X, study.y)
        )
        covered.append(judged(results[-1], study.importance)[0])
    ratios = np.mean([result.se_X for result in results], axis=0) / np.std(
        [result.phi_X for result in results], axis=0
    )
    assert ratios == pytest.approx(1.05, abs=0.2)
    assert np.mean(covered) >= 0.91
