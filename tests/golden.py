"""Seeded runs whose numbers are pinned. `python tests/golden.py` rewrites them after an intended change."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import ShuffleSplit

import unbraid
from helpers import clinic
from unbraid import LOCOExplainer
from unbraid.datasets import curved_pairs, linear_blocks
from unbraid.losses import Huber, SurvivalBrier

FIXTURES = Path(__file__).parent / "fixtures"
RNG = np.random.default_rng(14)
BLOCKS = linear_blocks(240, 8, block_size=4, random_state=1)
X, Y = BLOCKS.X, BLOCKS.y
CURVED = curved_pairs(300, 4, random_state=2)
TABLE, TABLE_Y = clinic(RNG, 240)
WEIGHTS, CLUSTERS = RNG.uniform(0.5, 3, 240), np.arange(240) // 4
CLASSES = np.array(["low", "middle", "high"])[np.digitize(Y, [-1, 1])]
EVENT_TIME, CENSORING = RNG.exponential(np.exp(-X[:, 0] / 2)), RNG.uniform(0, 4, 240)
SURVIVAL = np.minimum(EVENT_TIME, CENSORING), EVENT_TIME <= CENSORING
WIDE = linear_blocks(80, 300, rho=0.5, random_state=3).X + 1.5 * RNG.standard_normal((80, 1))
GROUPS = {"pair": [0, 1], "overlap": [1, 2, 3], "rest": [4, 5, 6, 7]}


# The options that give the estimand of 0.2.0.
LINEAR = {"marginals": "linear", "missing": "kept", "n_repeats": 1}
OTExplainer, EOTExplainer, FlowExplainer = (
    partial(getattr(unbraid, f"{name}Explainer"), structure="dense", **LINEAR)
    for name in ("OT", "EOT", "Flow")
)
ConditionalExplainer = partial(unbraid.ConditionalExplainer, **LINEAR)
Permutation = partial(unbraid.PermutationExplainer, **LINEAR)


def table_model(rows: pd.DataFrame):
    return rows["age"].fillna(60) / 10 + rows["smoker"] + 2 * rows["ward"].isin(["B", "D"])


def risk(rows):
    return rows[:, 0] / 2


def survives(rows):
    return np.exp(-np.exp(risk(rows)))


def quartic(y, prediction):
    return (y - prediction) ** 4


def forest():
    return RandomForestRegressor(15, min_samples_leaf=5)


def known(kind=OTExplainer, model=BLOCKS.model, **options):
    return kind(model, cv="prefit", **options)


RUNS = {
    "known model": lambda: known()(X, Y),
    "no labels, normal draws": lambda: known(sampling_method="normal")(X),
    "scpi, condperm": lambda: known(method="scpi", sampling_method="condperm")(X, Y),
    "huber, permutation draws": lambda: known(loss=Huber(0.5), sampling_method="permutation")(X, Y),
    "callable loss": lambda: known(loss=quartic, nsamples=5)(X, Y),
    "separate map rows": lambda: known(data=linear_blocks(100, 8, block_size=4, random_state=4).X)(X, Y),
    "adjusted": lambda: OTExplainer(LinearRegression(), adjust=[1, 7])(X, Y),
    "forest": lambda: OTExplainer(forest())(X, Y),
    "weights and clusters": lambda: OTExplainer(Ridge())(X, Y, sample_weight=WEIGHTS, clusters=CLUSTERS),
    "overlapping splits": lambda: OTExplainer(Ridge(), cv=ShuffleSplit(3, test_size=0.4))(X, Y),
    "two classes": lambda: OTExplainer(LogisticRegression(solver="newton-cholesky"))(X, Y > 0),
    "three classes": lambda: OTExplainer(RandomForestClassifier(15, min_samples_leaf=5))(X, CLASSES),
    "brier": lambda: known(model=lambda rows: special.expit(rows[:, 0]), loss="brier")(X, Y > 0),
    "cox": lambda: known(model=risk)(X, SURVIVAL),
    "survival brier": lambda: known(model=survives, loss=SurvivalBrier(1))(X, SURVIVAL),
    "mixed table with gaps": lambda: OTExplainer(HistGradientBoostingRegressor(max_iter=20))(TABLE, TABLE_Y),
    "wide, with a factor": lambda: known(model=risk, structure="auto")(WIDE),
    "conditional, mixed table": lambda: known(ConditionalExplainer, table_model)(TABLE, TABLE_Y),
    "conditional groups": lambda: ConditionalExplainer(Ridge(), groups=GROUPS)(X, Y),
    "permutation": lambda: Permutation(forest())(X, Y, sample_weight=WEIGHTS),
    "loco": lambda: LOCOExplainer(LinearRegression())(X, Y),
    "loco groups": lambda: LOCOExplainer(forest(), groups=GROUPS, cv=3)(X, Y, clusters=CLUSTERS),
    "defaults, repeated": lambda: unbraid.OTExplainer(Ridge())(np.exp(X / 2), Y),
    "defaults, mixed table": lambda: known(unbraid.OTExplainer, table_model)(TABLE, TABLE_Y),
    "sinkhorn": lambda: known(EOTExplainer, CURVED.model)(CURVED.X, CURVED.y),
    "flow": lambda: known(FlowExplainer, CURVED.model)(CURVED.X, CURVED.y),
    "saved flow": lambda: unbraid.FlowExplainer(
        CURVED.model, map=unbraid.FlowMap.load(FIXTURES / "flow-map-v1.npz")
    )(CURVED.X[:, :2]),
}
# Rounding differs between processors, and these magnify it: by single precision, or by inverting a factor's
# singular covariance.
ROUNDING = {"sinkhorn": 1e-3, "flow": 1e-3, "saved flow": 1e-3, "conditional, mixed table": 1e-7}


def numbers_of(result):
    shown = slice(12)
    numbers = {name: getattr(result, name)[shown] for name in ("phi_X", "se_X", "phi_Z", "se_Z", "mc_se")}
    numbers["total"] = result.conf_int(groups={"all": range(len(result.phi_X))})[["score", "se"]].iloc[0]
    if (checked := result.diagnostics) is not None:
        numbers["diagnostics"] = [checked.median_dcor, checked.max_dcor, checked.mmd]
    return {name: [float(f"{value:.13g}") for value in values] for name, values in numbers.items()}


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(numbers_of(run()))}" for name, run in RUNS.items()]
    (FIXTURES / "golden.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
