import os

import numpy as np
import pandas as pd
from hypothesis import settings
from numpy.testing import assert_allclose

from unbraid import OTExplainer


def explain(model, X, y=None, *, sample_weight=None, clusters=None, **options):
    return OTExplainer(model, cv="prefit", **options)(X, y, sample_weight=sample_weight, clusters=clusters)


def correlated(rng, n, d, rho=0.6):
    return np.sqrt(rho) * rng.standard_normal((n, 1)) + np.sqrt(1 - rho) * rng.standard_normal((n, d))


def assert_native(evaluator, model, X, y=None, *, explainer=OTExplainer, tolerance=1e-9, **options):
    """The native evaluator is chosen, and gives every row the score that the model's own predict gives."""
    native = explainer(model, cv="prefit", **options)(X, y)
    assert native.evaluator == evaluator, native.notes
    plain = explainer(model, cv="prefit", evaluator="predict", **options)(X, y)
    assert plain.evaluator == "predict"
    scale = np.abs(plain.ueifs_Z).max()
    assert_allclose(native.ueifs_Z, plain.ueifs_Z, rtol=0, atol=tolerance * scale + 1e-14)
    return native


def clinic(rng, n=300, gaps=True):
    """A mixed table, and a numeric outcome that depends on every column but `noise`."""
    age = rng.normal(60, 10, n)
    ward = rng.choice(list("ABCDE"), n)
    table = pd.DataFrame(
        {
            "age": age,
            "pulse": np.rint(70 + (age - 60) + rng.normal(0, 10, n)).astype(np.int64),
            "smoker": rng.random(n) < 1 / (1 + np.exp((60 - age) / 10)),
            "visits": rng.poisson(2, n),
            "ward": pd.Categorical(ward),
            "noise": rng.standard_normal(n).astype(np.float32),
        }
    )
    y = age / 10 + table.pulse / 15 + table.smoker + table.visits / 2 + 2 * np.isin(ward, ["B", "D"])
    if gaps:
        table.loc[rng.random(n) < 0.15, "age"] = np.nan
        table.loc[rng.random(n) < 0.15, "ward"] = np.nan
    return table, y.to_numpy() + rng.standard_normal(n) / 2


class Recorder:
    """A model that keeps what it is given."""

    def __init__(self, function):
        self.function, self.inputs = function, []

    def __call__(self, X):
        self.inputs.append(X)
        return self.function(X)


def fuzzing(examples):
    """Settings for a property test that `UNBRAID_FUZZ_EXAMPLES` can lengthen."""
    return settings(max_examples=int(os.environ.get("UNBRAID_FUZZ_EXAMPLES", examples)))
