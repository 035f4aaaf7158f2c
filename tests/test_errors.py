"""Bad input gets an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import unbraid
from helpers import explain
from unbraid import OTExplainer

X = np.random.default_rng(0).standard_normal((40, 2))
Y, FLAGS = X[:, 0], X[:, 0] > 0


def first(rows):
    return rows[:, 0]


def with_first(values, value):
    changed = np.array(values, dtype=object if value is None else float)
    changed.flat[0] = value
    return changed


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: explain(first, X, with_first(Y, np.nan)), "y has 1 missing"),
        (lambda: explain(first, X, with_first(FLAGS, None)), "y has 1 missing"),
        (lambda: explain(first, X, with_first(Y, np.inf)), "y has infinite"),
        (lambda: explain(first, X, Y[:-1]), "each of the 40 rows"),
        (lambda: explain(first, X, X), "2 columns, but the model gives 1"),
        (lambda: explain(first, Y), "rows and columns"),
        (lambda: explain(first, X[:3]), "too few rows"),
        (lambda: explain(first, X[:, :0]), "0 columns"),
        (lambda: explain(first, with_first(X, np.inf)), "'x0' holds an infinite"),
        (lambda: explain(first, X + 1j), "real numbers"),
        (lambda: explain(first, pd.DataFrame(X, columns=["a", "a"])), "'a'"),
        (lambda: explain(first, X, data=X * [0, 2]), "'x0' varies in X but not in data"),
        (lambda: explain(first, X, data=X[:, :1]), "data has 1 columns"),
        (lambda: explain(first, pd.DataFrame(X), data=pd.DataFrame(X, columns=[0, 5])), "same columns"),
        (lambda: explain(lambda rows: np.where(rows[:, 0] > 1, np.nan, 0), X), "model returned NaN"),
        (lambda: explain(first, with_first(X, np.nan)), "X has missing values"),
        (lambda: explain(lambda rows: rows[:5, 0], X), "returned shape"),
        (lambda: explain(lambda rows: np.where(rows[:, 0] > 0, "a", "b"), X), "must return numbers"),
        (lambda: explain(first, X, FLAGS, loss="log_loss"), "logits"),
        (lambda: explain(lambda rows: rows[:, 0] > 0, X, FLAGS, loss="log_loss"), "hard labels"),
        (
            lambda: explain(LogisticRegression().fit(X, FLAGS).predict, X, FLAGS, loss="log_loss"),
            "hard labels",
        ),
        (lambda: explain(LogisticRegression().fit(X, FLAGS), X, FLAGS + 1), "label 2"),
        (lambda: explain(first, X, np.where(FLAGS, "a", "b"), loss="mse"), "numeric y"),
        (lambda: explain(first, X, FLAGS, loss="poisson"), "not negative"),
        (lambda: explain(first, X, Y, loss="cox"), "survival"),
        (lambda: explain(first, X, Y, loss=lambda y, p: np.mean(y - p)), "one value for each row"),
        (lambda: explain(first, X, Y, loss=lambda y, p: y * np.nan), "NaN or infinite"),
        (lambda: explain(first, X, sample_weight=Y), "negative"),
        (lambda: explain(first, X, sample_weight=np.zeros(40)), "positive for at least two"),
        (lambda: explain(first, X, clusters=np.ones(40)), "only one cluster"),
        (lambda: explain(first, X, adjust=["x0", "x1"]), "nothing to explain"),
        (lambda: explain(first, X, adjust="x00"), "did you mean 'x0'"),
        (lambda: explain(first, X, column_types={"x0": "text"}), "'nominal'"),
        (lambda: OTExplainer(first, nsample=5), "nsample"),
        (lambda: OTExplainer(first, nsamples=0), "nsamples"),
        (lambda: OTExplainer(first, loss="l3"), "'squared_error'"),
        (lambda: OTExplainer(first, method="CPI"), "'cpi'"),
        (lambda: OTExplainer(first, cv="prefitted"), "'prefit'"),
        (lambda: OTExplainer(first, n_jobs=0), "n_jobs"),
        (lambda: OTExplainer(first, random_state=-1), "random_state"),
        (lambda: OTExplainer(first, cv=5)(X, Y), "cannot be refitted"),
        (lambda: OTExplainer(LinearRegression())(X, (abs(Y), FLAGS)), "censored times"),
        (lambda: OTExplainer(LinearRegression())(X), "not fitted"),
        (lambda: OTExplainer(LinearRegression)(X, Y), "pass an instance"),
        (lambda: OTExplainer("forest")(X), "predict method"),
        (lambda: OTExplainer(LinearRegression(), cv=50)(X, Y), "only 40 rows"),
        (lambda: OTExplainer(LinearRegression(), cv=[(range(30), range(20, 40))])(X, Y), "share rows"),
        (lambda: explain(first, X).conf_int(groups={"size": ["x0", "radius"]}), "'size' names 'radius'"),
        (lambda: explain(first, X).conf_int(groups=["a"]), "1 entries"),
        (lambda: explain(first, X).conf_int(groups={"a": []}), "no features"),
        (lambda: explain(first, X).conf_int(alpha=95), "alpha"),
        (lambda: explain(first, X).conf_int(multitest_method="bh"), "fdr_bh"),
        (lambda: unbraid.FlowExplainer(first, device="abacus"), "device='abacus'"),
        (lambda: unbraid.EOTExplainer(first, epsilon=0), "epsilon"),
        (lambda: unbraid.LOCOExplainer(first, cv="prefit")(X, Y), "refits the model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_error_names_the_cause(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()
