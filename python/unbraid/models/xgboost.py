"""Reads XGBoost's Boosters and their scikit-learn wrappers, from the JSON model format."""

import json
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from unbraid._utils.arrays import starts_of
from unbraid.models.base import Task
from unbraid.models.structure import Link, Structure, Trees, Unsupported, identity, softmax

# For each objective, the link and its inverse, which turns `base_score` into a margin. The rest have none.
_LINKS: dict[str, tuple[Link, Link]] = {
    "binary:logistic": (special.expit, special.logit),
    "reg:logistic": (special.expit, special.logit),
    "multi:softprob": (softmax, identity),
    "multi:softmax": (softmax, identity),
    "count:poisson": (np.exp, np.log),
    "reg:gamma": (np.exp, np.log),
    "reg:tweedie": (np.exp, np.log),
    "survival:cox": (identity, np.log),
}


def _is_booster(model: Any) -> bool:
    return not hasattr(model, "get_booster")


def task_of(model: Any) -> Task | None:
    if not _is_booster(model):
        return "risk" if model.objective == "survival:cox" else None
    objective = json.loads(model.save_config())["learner"]["objective"]["name"]
    if objective == "survival:cox":
        return "risk"
    return (
        "probability" if objective in ("binary:logistic", "multi:softprob", "multi:softmax") else "regression"
    )


def predict(model: Any, X: Any) -> Any:
    """For the cases where the model's own `predict` cannot be called as it is."""
    if not _is_booster(model):
        return model.predict(X, output_margin=True)
    if (task := task_of(model)) == "regression":
        return model.inplace_predict(X)
    margins = model.inplace_predict(X, predict_type="margin").astype(np.float64)
    return margins if task == "risk" else softmax(margins) if margins.ndim > 1 else special.expit(margins)


def _category_codes(X: Any) -> Any:
    if not isinstance(X, pd.DataFrame):
        return X
    return X.apply(
        lambda column: column.cat.codes.where(column.notna()) if column.dtype == "category" else column
    )


def read(model: Any) -> Structure:
    booster, sentinel = model, np.nan
    if not _is_booster(model):
        booster, sentinel = model.get_booster(), np.nan if model.missing is None else model.missing
        if (best := booster.attr("best_iteration")) is not None:
            booster = booster[: int(best) + 1]
    learner = json.loads(booster.save_raw("json"))["learner"]
    boosting = learner["gradient_booster"]
    if boosting["name"] == "gblinear":
        raise Unsupported("XGBoost's linear booster has no trees")
    ensemble = boosting.get("gbtree", boosting)["model"]
    listed = ensemble["trees"]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in listed):
        raise Unsupported("its trees have vector leaves")

    def joined(name: str, dtype: type) -> np.ndarray:
        return np.array([value for tree in listed for value in tree[name]], dtype=dtype)

    sizes = [len(tree["left_children"]) for tree in listed]
    categories = {
        int(start + node): tree["categories"][first : first + count]
        for start, tree in zip(starts_of(sizes), listed, strict=False)
        for node, first, count in zip(
            tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
        )
    }
    left, right = joined("left_children", np.intp), joined("right_children", np.intp)
    missing_left, conditions = joined("default_left", bool), joined("split_conditions", np.float32)
    sets = list(categories)  # listed categories go right
    left[sets], right[sets], missing_left[sets] = right[sets], left[sets], ~missing_left[sets]

    link, inverse = _LINKS.get(learner["objective"]["name"], (identity, identity))
    parameters, outputs = learner["learner_model_param"], len(set(ensemble["tree_info"]))
    base_score = np.ravel(json.loads(parameters["base_score"])).astype(np.float32).astype(np.float64)
    shrinkage = np.repeat(boosting.get("weight_drop", np.ones(len(listed))), sizes)
    trees = Trees.join(
        sizes,
        left=left,
        right=right,
        column=joined("split_indices", np.intp),
        categories=categories,
        # The comparison is strict.
        threshold=np.nextafter(conditions, np.float32(-np.inf)).astype(np.float64),
        missing_left=missing_left,
        values=(conditions * shrinkage)[:, None],
        first_output=np.array(ensemble["tree_info"], dtype=np.intp),
        intercept=np.broadcast_to(inverse(base_score), outputs).copy(),
        single=True,
    )
    if not np.isnan(sentinel):
        below = np.nextafter(np.float32(sentinel), np.float32(-np.inf))
        trees = trees.with_sentinel(
            np.flatnonzero(trees.column >= 0), float(below), float(np.float32(sentinel))
        )
    categorical = "c" in learner.get("feature_types", ())
    return Structure(trees, link, _category_codes if categorical else None, tolerance=1e-5)
